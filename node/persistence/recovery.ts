/**
 * Loads a node's data directory at startup.
 *
 * It loads the AOF if the AOF is enabled and exists, and otherwise the RDB file. No file is changed until all have been
 * read, and until it is certain that no ignored file contains newer data.
 */

import { resolve } from 'node:path';
import { Entry } from '../keyspace/entry.ts';
import { createRandomId, createReplicationIds } from '../log/history.ts';
import { withFile } from '../platform/disk.ts';
import { Args } from '../protocol/args.ts';
import type { Aof } from './aof/aof.ts';
import { listPartFiles, type PartFile, verifyNoLaterPart } from './aof/manifest.ts';
import { clearDataset } from './clear-dataset.ts';
import { type PersistenceContext, TEMP_FILE_NAMES } from './context.ts';
import { DataReader, type TornTail } from './data-reader.ts';
import { readChunks } from './file-chunks.ts';
import { CorruptFileError, FileError, LoadError } from './file-error.ts';
import { computeFingerprint, computeFingerprints } from './fingerprint.ts';
import { formatPositionId, INCARNATION_FIELD, moveLogTo, parsePositionFields } from './position.ts';
import type { Quarantines } from './quarantine.ts';
import { createVisitingDestination } from './rdb/destinations.ts';
import { AOF_LOAD_TRUNCATED, APPENDFILENAME, APPENDONLY, DBFILENAME, SAVE } from './settings.ts';
import { TempFile } from './temp-file.ts';

/** The aux field with the position id up to which a snapshot contains the AOF's data. */
export const COVERS_FIELD = 'slotkeep-covers-aof';

export interface RecoveryStorage {
  readonly aof: Aof;
  readonly quarantines: Quarantines;
  hasOtherCopies(): boolean;
  reportRepair(text: string): void;
}

export class Recovery {
  readonly reader: DataReader;
  private readonly context: PersistenceContext;
  private readonly storage: RecoveryStorage;
  private readonly aof: Aof;
  private readonly rdbPath: string;
  /** The single-file AOF of Redis 6 and older. */
  private readonly legacyAofPath: string;

  constructor(context: PersistenceContext, storage: RecoveryStorage) {
    this.context = context;
    this.storage = storage;
    this.aof = storage.aof;
    this.reader = new DataReader(context, context.platform.disk, 'restore');
    this.rdbPath = context.config.get(DBFILENAME).value;
    this.legacyAofPath = context.config.get(APPENDFILENAME).value;
  }

  /** Rejects with a CorruptFileError only if no other copy can replace the files. */
  async run(): Promise<void> {
    const { aof, legacyAofPath, rdbPath } = this;
    const { config } = this.context;
    const { disk } = this.context.platform;
    const { directory } = aof;
    const isAofEnabled = config.get(APPENDONLY).value;
    try {
      await this.load();
    } catch (error) {
      if (!this.isReplaceable(error)) throw error;
      await this.startEmpty(error);
    }

    aof.siblingFingerprints = await computeFingerprints(disk, [rdbPath, legacyAofPath]);
    if (isAofEnabled || config.get(SAVE).value.length > 0) {
      const tempPaths = Object.values(TEMP_FILE_NAMES).flatMap((name) => [name, directory.getPath(name)]);
      await Promise.allSettled(tempPaths.map((path) => disk.remove(path)));
    }
    if (isAofEnabled)
      await (directory.manifest === undefined ? aof.rewrite() : aof.resume(this.reader.replay.lastPart));
  }

  private async load(): Promise<void> {
    const { legacyAofPath, reader } = this;
    const { config } = this.context;
    const { disk } = this.context.platform;
    const { directory } = this.aof;
    const manifest = await directory.read();
    const legacyParts = (await disk.stat(legacyAofPath)) === undefined ? [] : [{ path: legacyAofPath }];
    const parts = manifest === undefined ? legacyParts : listPartFiles(directory.path, manifest);
    const aofPath = this.resolvePath(manifest === undefined ? legacyAofPath : directory.path);

    if (config.get(APPENDONLY).value && parts.length > 0) {
      await this.loadAof(parts);
      await this.verifyRdbIsNotNewer(aofPath);
      if (manifest !== undefined && (await this.isUnknownFile(legacyAofPath)))
        await this.verifyLegacyAofIsEmpty(aofPath);
      if (reader.tornTail !== undefined) await this.truncateTornTail(reader.tornTail);
    } else {
      await this.loadRdb();
      if (parts.length > 0) await this.verifyAofIsNotNewer(parts, aofPath);
    }
  }

  private resolvePath(path: string): string {
    return resolve(this.context.platform.workingDirectory, path);
  }

  private isReplaceable(error: unknown): error is CorruptFileError {
    return error instanceof CorruptFileError && this.storage.hasOtherCopies();
  }

  /** Resolves to the first sentence of the repair's report. */
  private async moveToQuarantine(paths: string[], { path, detail }: CorruptFileError): Promise<string> {
    const problem = `${this.resolvePath(path)} was corrupt (${detail})`;
    const directory = await this.storage.quarantines.moveFiles(`${problem}.`, paths);
    return `${problem}, and is now in ${this.resolvePath(directory)}.`;
  }

  /** A snapshot would be older than the writes that this node acknowledged, so it is quarantined too. */
  private async startEmpty(error: CorruptFileError): Promise<void> {
    const { keyspace } = this.context;
    const { directory } = this.aof;
    // The corrupt file moves last, so that a start after a crash in between finds it again.
    const paths = [this.rdbPath, this.legacyAofPath, directory.path].sort(
      (first, second) => Number(error.path.startsWith(first)) - Number(error.path.startsWith(second)),
    );
    const report = await this.moveToQuarantine(paths, error);
    directory.manifest = undefined;
    clearDataset(this.context);
    keyspace.log.restartAt(0);
    moveLogTo(keyspace, { replicationIds: createReplicationIds(keyspace.platform.random), offset: 0, dbIndex: 0 });
    this.aof.stateFileVersion = this.reader.replay.annotation?.stateFileVersion;
    this.storage.reportRepair(`${report} The node started empty, to be resynced from another copy.`);
  }

  private async loadAof(parts: PartFile[]): Promise<void> {
    const { reader } = this;
    const { history, log } = this.context.keyspace;
    await reader.readAof(parts);
    const { tornTail } = reader;
    const { annotation, lastPart, committedOffset, hasForeignCommands } = reader.replay;
    const { manifest, manifestPath } = this.aof.directory;
    if (manifest && lastPart)
      await verifyNoLaterPart(this.context.platform.disk, manifestPath, manifest, lastPart.checksum);
    if (tornTail !== undefined && !this.context.config.get(AOF_LOAD_TRUNCATED).value) {
      const fix = 'Set aof-load-truncated yes to cut it off';
      throw new LoadError(tornTail.path, `at offset ${tornTail.offset}: the last command is incomplete. ${fix}`);
    }
    this.aof.stateFileVersion = annotation?.stateFileVersion;
    if (annotation === undefined) return log.restartAt(0);
    if (hasForeignCommands) return history.diverge(createRandomId(this.context.platform.random));
    log.committedOffset = Math.min(committedOffset, log.head);
    if (!annotation.isLossless) history.change({ incarnation: createRandomId(this.context.platform.random) });
    // Replicas receive a write before it is synced here, so they may have more than the file retained.
    if (annotation.replicationIds.isOwn) history.branch(log.head);
  }

  private async loadRdb(): Promise<void> {
    const { config, keyspace } = this.context;
    const { disk } = this.context.platform;
    const { log } = keyspace;
    if ((await disk.stat(this.rdbPath)) === undefined) return;
    const { aux } = await this.reader.readRdb(this.rdbPath, true);
    const position = parsePositionFields(aux, keyspace);
    if (position === undefined) return;
    moveLogTo(keyspace, position);
    keyspace.history.branch(log.head);
    // The AOF that continued this snapshot is missing. An unrelated id makes a replica with more data keep it.
    if (config.get(APPENDONLY).value && aux.get(COVERS_FIELD))
      keyspace.history.change({ id: createRandomId(keyspace.platform.random) });
    // A replica may request a partial resync, so later writes must be logged.
    log.keepBacklog();
  }

  /** Returns true if `path` exists and the AOF's annotation does not list its fingerprint. */
  private async isUnknownFile(path: string): Promise<boolean> {
    const fingerprint = await computeFingerprint(this.context.platform.disk, path);
    return fingerprint !== undefined && !this.reader.replay.annotation?.siblingFingerprints.includes(fingerprint);
  }

  /** Another server's AOF does not identify its snapshot, so that file is judged by its age and its keys. */
  private async verifyRdbIsNotNewer(aofPath: string): Promise<void> {
    const { context, rdbPath, reader } = this;
    const { keyspace } = context;
    const { disk } = context.platform;
    if (!(await this.isUnknownFile(rdbPath))) return;
    const { annotation } = reader.replay;
    const isForeign = annotation === undefined;
    if (isForeign && ((await disk.stat(rdbPath))?.modifiedAtMs ?? 0) < reader.modifiedAtMs) {
      return context.logger.warn(`Ignored ${this.resolvePath(rdbPath)}, which is older than the AOF`);
    }
    let hasOtherKey = false;
    const loadedEntry = new Entry();
    const keyChecker = createVisitingDestination(keyspace, (dbIndex, entry) => {
      hasOtherKey ||= !keyspace.databases[dbIndex]?.store.lookup(Args.of(entry.getKeyText()), 0, loadedEntry);
    });
    const scanReader = new DataReader(context, disk, 'scan', keyChecker);
    try {
      await scanReader.readRdb(rdbPath, true);
    } catch (error) {
      if (!this.isReplaceable(error)) throw error;
      return this.storage.reportRepair(`${await this.moveToQuarantine([rdbPath], error)} The AOF is intact.`);
    }
    if (!(isForeign ? hasOtherKey : scanReader.hasData)) return;

    // A snapshot of the same incarnation that the AOF does not list shows that the AOF has lost its tail.
    const aux = scanReader.contents?.aux;
    const [id, coveredOffset] = aux?.get(COVERS_FIELD)?.split(':') ?? [];
    if (annotation !== undefined && aux?.get(INCARNATION_FIELD) === annotation.replicationIds.incarnation) {
      const isCurrent = coveredOffset === aux.get('repl-offset');
      if (isCurrent && `${id}:${coveredOffset}` === formatPositionId(annotation)) return;
      if (isCurrent && Number(coveredOffset) > annotation.offset && this.storage.hasOtherCopies()) {
        const detail = `it ends at log offset ${annotation.offset}, but ${rdbPath} was saved at ${coveredOffset}`;
        throw new CorruptFileError(this.aof.directory.path, detail);
      }
    }
    throw createConflictError(this.resolvePath(rdbPath), aofPath);
  }

  private async verifyLegacyAofIsEmpty(aofPath: string): Promise<void> {
    if ((await this.scanAof([{ path: this.legacyAofPath }])).hasData)
      throw createConflictError(this.resolvePath(this.legacyAofPath), aofPath);
  }

  private async verifyAofIsNotNewer(parts: PartFile[], aofPath: string): Promise<void> {
    const { hasData, replay } = await this.scanAof(parts);
    const { annotation } = replay;
    const endPositionId = annotation === undefined ? undefined : formatPositionId(annotation);
    if (endPositionId !== undefined && this.reader.contents?.aux.get(COVERS_FIELD) === endPositionId) {
      return this.aof.recordCoveredPosition(endPositionId);
    }
    if (!hasData) return;
    throw new FileError(
      `${aofPath} holds data that ${this.resolvePath(this.rdbPath)} may lack, and appendonly no would ignore it. ` +
        'Start with --appendonly yes to load it, or move it away to start without it.',
    );
  }

  private async scanAof(parts: PartFile[]): Promise<DataReader> {
    const scanReader = new DataReader(this.context, this.context.platform.disk, 'scan');
    await scanReader.readAof(parts);
    return scanReader;
  }

  /** A file that was truncated later is indistinguishable from a torn one, so the bytes are saved if there is space. */
  private async truncateTornTail({ path, offset, sizeBytes }: TornTail): Promise<void> {
    const { disk } = this.context.platform;
    const tornTailPath = `${this.legacyAofPath}.torn`;
    await withFile(disk, path, 'update', async (file) => {
      const note = await TempFile.use(disk, TEMP_FILE_NAMES.tornTail, async (tempFile) => {
        for await (const chunk of readChunks(file, offset, offset + sizeBytes)) await tempFile.write(chunk);
        await tempFile.renameTo(tornTailPath);
      }).then(
        () => `They are kept in ${this.resolvePath(tornTailPath)}.`,
        (error) => `They cannot be kept: ${error.message}.`,
      );
      await file.truncate(offset);
      await file.sync();
      this.storage.reportRepair(
        `Cut ${sizeBytes} bytes of an incomplete write off ${this.resolvePath(path)}, at offset ${offset}. ${note}`,
      );
    });
  }
}

function createConflictError(otherPath: string, aofPath: string): FileError {
  return new FileError(
    `${otherPath} may hold data that ${aofPath} lacks, and only the latter would be loaded. ` +
      'Move away the one that you do not want, and start again.',
  );
}
