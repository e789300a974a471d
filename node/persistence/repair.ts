/** Offline repairs of corrupt files, for a node without another copy. Each keeps the originals in a quarantine. */
import { copyFile } from 'node:fs/promises';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { createReplicationIds } from '../log/history.ts';
import { withFile, writeSmallFile } from '../platform/disk.ts';
import { systemDisk as disk } from '../platform/system/disk.ts';
import { systemClock, systemRandom } from '../platform/system/platform.ts';
import { replaceFile } from '../platform/system/replace-file.ts';
import { encodeAnnotation } from './aof/annotation.ts';
import {
  type AofPart,
  encodeManifest,
  getNextIncrement,
  isPartName,
  MANIFEST_SUFFIX,
  type Manifest,
  readManifest,
} from './aof/manifest.ts';
import { scanLaterGroups } from './aof/tail-check.ts';
import { TEMP_FILE_NAMES } from './context.ts';
import type { CorruptFileError } from './file-error.ts';
import { computeFingerprints } from './fingerprint.ts';
import { Quarantines } from './quarantine.ts';

export interface Repair {
  /** An absolute path. */
  readonly dataDirectory: string;
  /** Sentences that describe the repair and the data that it loses. */
  readonly description: string;
  /** The working directory must be `dataDirectory`, and locked. Resolves to the name of the quarantine. */
  apply(): Promise<string>;
}

/**
 * `path` is the manifest, single-file AOF or RDB file whose check failed with `error`. `intactAtMs` is when the last
 * intact group was written, if there was one.
 */
export async function planRepair(path: string, error: CorruptFileError, intactAtMs?: number): Promise<Repair> {
  if (path.endsWith(MANIFEST_SUFFIX)) return planAofRepair(resolve(path), error, intactAtMs);
  const dataDirectory = dirname(resolve(path));
  const name = basename(path);
  if (error.intactBytes === 0) {
    return planRemoval(dataDirectory, name, error, 'That loses whatever no other data file holds.');
  }
  return {
    dataDirectory,
    description: await describeTruncation([path], error.intactBytes, intactAtMs),
    async apply() {
      const quarantine = await linkIntoQuarantine([name], error);
      await replaceWithPrefix(name, error.intactBytes);
      return quarantine;
    },
  };
}

async function planAofRepair(manifestPath: string, error: CorruptFileError, intactAtMs?: number): Promise<Repair> {
  const aofDirectory = dirname(manifestPath);
  const dataDirectory = dirname(aofDirectory);
  const fileNamePrefix = basename(manifestPath, MANIFEST_SUFFIX);
  const corruptName = basename(error.path);
  const { bases, increments } = await findParts(aofDirectory, fileNamePrefix);
  const currentManifest = corruptName === basename(manifestPath) ? undefined : await readManifest(disk, manifestPath);

  const installManifest = async (manifest: Manifest, truncatedName?: string): Promise<string> => {
    const directory = relative(dataDirectory, aofDirectory);
    const otherFiles = (await disk.list('.')).filter((name) => /\.(rdb|aof)$/.test(name));
    const aofFiles = (await disk.list(directory)).map((name) => join(directory, name));
    const quarantine = await linkIntoQuarantine([...aofFiles, ...otherFiles], error);
    // Writes may be lost, so the node gets new ids, and no peer mistakes it for its previous incarnation.
    const position = { replicationIds: createReplicationIds(systemRandom), offset: 0, dbIndex: 0 };
    const siblingFingerprints = await computeFingerprints(disk, otherFiles);
    const annotation = encodeAnnotation({
      ...position,
      isLossless: false,
      siblingFingerprints,
      stateFileVersion: undefined,
    });
    const allIncrements = [...increments, ...manifest.increments].sort(compareParts);
    const lastPart = getNextIncrement(fileNamePrefix, { base: undefined, increments: allIncrements });
    await writeSmallFile(disk, join(directory, lastPart.name), annotation);
    await disk.syncDirectory(directory);
    await replaceFile(manifestPath, encodeManifest({ ...manifest, increments: [...manifest.increments, lastPart] }));
    if (truncatedName !== undefined) await replaceWithPrefix(join(directory, truncatedName), error.intactBytes);
    return quarantine;
  };

  const index = currentManifest?.increments.findIndex(({ name }) => name === corruptName) ?? -1;
  if (currentManifest !== undefined && index >= 0) {
    const keepsCorruptPart = error.intactBytes > 0;
    const paths = currentManifest.increments.slice(index).map(({ name }) => join(aofDirectory, name));
    const manifest = {
      base: currentManifest.base,
      increments: currentManifest.increments.slice(0, index + Number(keepsCorruptPart)),
    };
    return {
      dataDirectory,
      description: await describeTruncation(paths, error.intactBytes, intactAtMs),
      apply: () => installManifest(manifest, keepsCorruptPart ? corruptName : undefined),
    };
  }
  if (bases.length === 1 && bases[0].name !== corruptName) {
    const names = [...bases, ...increments].map(({ name }) => name).join(', ');
    return {
      dataDirectory,
      description: `A repair writes a new manifest that lists ${names}. That loses nothing unless a part is missing.`,
      apply: () => installManifest({ base: bases[0], increments }),
    };
  }
  const loss = 'That loses every write since the snapshot beside it was saved, or all data if there is none.';
  return planRemoval(dataDirectory, basename(aofDirectory), error, loss);
}

function planRemoval(dataDirectory: string, name: string, error: CorruptFileError, loss: string): Repair {
  return {
    dataDirectory,
    description: `A repair moves ${name} away. ${loss}`,
    apply: () => new Quarantines(disk, systemClock).moveFiles(error.message, [name]),
  };
}

function compareParts(first: AofPart, second: AofPart): number {
  return first.sequence - second.sequence;
}

async function findParts(
  directory: string,
  fileNamePrefix: string,
): Promise<{ bases: AofPart[]; increments: AofPart[] }> {
  const parts = (await disk.list(directory))
    .filter((name) => isPartName(fileNamePrefix, name))
    .map((name) => ({ name, sequence: Number.parseInt(name.slice(fileNamePrefix.length + 1), 10) }))
    .sort(compareParts);
  const isIncrement = ({ name }: AofPart) => name.endsWith('.incr.aof');
  return { bases: parts.filter((part) => !isIncrement(part)), increments: parts.filter(isIncrement) };
}

/** Describes the loss from truncating the first of `paths` at `offset` and dropping the others. */
async function describeTruncation(paths: string[], offset: number, intactAtMs: number | undefined): Promise<string> {
  let droppedBytes = 0;
  let groupCount = 0;
  let lastWrittenAtMs: number | undefined;
  for (const [index, path] of paths.entries()) {
    const start = index === 0 ? offset : 0;
    const sizeBytes = (await disk.stat(path))?.sizeBytes;
    if (sizeBytes === undefined) continue;
    const groups = await withFile(disk, path, 'read', (file) => scanLaterGroups(file, start, sizeBytes));
    droppedBytes += sizeBytes - start;
    groupCount += groups.count;
    lastWrittenAtMs = groups.lastWrittenAtMs ?? lastWrittenAtMs;
  }
  // A corrupt trailer can hold any number.
  const formatTime = (preposition: string, timeMs: number | undefined) => {
    const time = new Date(timeMs ?? Number.NaN).toJSON();
    return time === null ? '' : ` ${preposition} ${time}`;
  };
  const period = formatTime('after', intactAtMs) + formatTime('until', lastWrittenAtMs);
  return (
    `A repair cuts the AOF at offset ${offset} of ${basename(paths[0])}. That loses every later write: ${droppedBytes} bytes` +
    `${groupCount > 0 ? `, in at least ${groupCount} group commits` : ''}${period && `, written${period}`}.`
  );
}

function linkIntoQuarantine(paths: string[], error: CorruptFileError): Promise<string> {
  return new Quarantines(disk, systemClock).create(error.message, false, async (quarantine) => {
    for (const path of paths) {
      await disk.makeDirectory(join(quarantine, dirname(path)));
      await disk.link(path, join(quarantine, path));
      await disk.syncDirectory(join(quarantine, dirname(path)));
    }
  });
}

/** Truncates a copy, since the original is hard-linked into the quarantine. */
async function replaceWithPrefix(path: string, sizeBytes: number): Promise<void> {
  const copyPath = join(dirname(path), TEMP_FILE_NAMES.repair);
  await copyFile(path, copyPath);
  await withFile(disk, copyPath, 'update', async (file) => {
    await file.truncate(sizeBytes);
    await file.sync();
  });
  await disk.rename(copyPath, path);
  await disk.syncDirectory(dirname(path));
}
