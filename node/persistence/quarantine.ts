/**
 * Directories `quarantine-<UTC time>` in the data directory. Each holds data files that the node has stopped using,
 * laid out as a data directory. Only an operator removes one.
 */
import { basename, join } from 'node:path';
import { type Disk, isOutOfSpace, writeSmallFile } from '../platform/disk.ts';
import type { Clock } from '../platform/platform.ts';

const PREFIX = 'quarantine-';
const TEMPORARY_DIRECTORY = 'temp-slotkeep-quarantine';
const REASON_FILE = 'reason.txt';
/** An empty file that marks a quarantine whose writes exist nowhere else. */
const OPERATOR_MARKER_FILE = 'needs-operator';

function createName(clock: Clock): string {
  return PREFIX + new Date(clock.readWallMs()).toISOString().replace(/[-:]/g, '');
}

export class Quarantines {
  /** The absolute paths of the directories that need an operator. */
  unresolvedPaths: readonly string[] = [];
  private readonly disk: Disk;
  private readonly clock: Clock;

  constructor(disk: Disk, clock: Clock) {
    this.clock = clock;
    this.disk = disk;
  }

  /** Updates `unresolvedPaths`. */
  async refresh(): Promise<void> {
    const paths: string[] = [];
    for (const name of (await this.disk.list('.')).sort()) {
      if (!name.startsWith(PREFIX)) continue;
      // An archive of a quarantine has the same prefix, and is not a directory.
      if (!(await this.disk.stat(join(name, OPERATOR_MARKER_FILE)).catch(() => undefined))) continue;
      paths.push((await this.disk.resolveRealPath(name)) ?? name);
    }
    this.unresolvedPaths = paths;
  }

  /** Moves those of `paths` that exist into a new quarantine, durably and in order, and resolves to its name. */
  async moveFiles(reason: string, paths: readonly string[]): Promise<string> {
    const { disk } = this;
    const name = createName(this.clock);
    await disk.makeDirectory(name);
    await disk.syncDirectory('.');
    await writeSmallFile(disk, join(name, REASON_FILE), Buffer.from(`${reason}\n`)).catch((error) => {
      // The reason is also in the server log.
      if (!isOutOfSpace(error)) throw error;
    });
    for (const path of paths) {
      if ((await disk.stat(path)) === undefined) continue;
      await disk.rename(path, join(name, basename(path)));
      await disk.syncDirectory(name);
      await disk.syncDirectory('.');
    }
    return name;
  }

  /**
   * Creates a quarantine atomically, and resolves to its name. `addFiles` links or writes files into the directory
   * that it is given. It must not move any: after a failure that directory is removed.
   */
  async create(
    reason: string,
    needsOperator: boolean,
    addFiles: (directory: string) => Promise<void>,
  ): Promise<string> {
    const { disk } = this;
    const name = createName(this.clock);
    await disk.removeDirectory(TEMPORARY_DIRECTORY);
    try {
      await disk.makeDirectory(TEMPORARY_DIRECTORY);
      await addFiles(TEMPORARY_DIRECTORY);
      await writeSmallFile(disk, join(TEMPORARY_DIRECTORY, REASON_FILE), Buffer.from(`${reason}\n`));
      if (needsOperator) await writeSmallFile(disk, join(TEMPORARY_DIRECTORY, OPERATOR_MARKER_FILE), Buffer.alloc(0));
      await disk.syncDirectory(TEMPORARY_DIRECTORY);
      await disk.rename(TEMPORARY_DIRECTORY, name);
    } finally {
      await disk.removeDirectory(TEMPORARY_DIRECTORY);
    }
    await disk.syncDirectory('.');
    await this.refresh();
    return name;
  }
}
