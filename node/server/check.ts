/** Verifies data files without changing them, and collects statistics on their keys. */

import { dirname, join } from 'node:path';
import type { RdbFeature } from '../codec/value-codec.ts';
import { DATABASES } from '../execution/keyspace-settings.ts';
import { Config } from '../execution/settings/config.ts';
import { Entry } from '../keyspace/entry.ts';
import {
  listPartFiles,
  MANIFEST_SUFFIX,
  readManifest,
  UNFINISHED_SUFFIX,
  verifyNoLaterPart,
} from '../persistence/aof/manifest.ts';
import { clearDataset } from '../persistence/clear-dataset.ts';
import { DataReader, type TornTail } from '../persistence/data-reader.ts';
import { CorruptFileError, LoadError } from '../persistence/file-error.ts';
import { createVisitingDestination } from '../persistence/rdb/destinations.ts';
import { getRequiredFeature } from '../persistence/rdb/portability.ts';
import { planRepair, type Repair } from '../persistence/repair.ts';
import { APPENDONLY, SAVE } from '../persistence/settings.ts';
import { systemDisk } from '../platform/system/disk.ts';
import { systemPlatform } from '../platform/system/platform.ts';
import type { NodeComponents } from './composition.ts';
import { createNode } from './create-node.ts';
import { LOGLEVEL } from './settings.ts';

export interface KeySummary {
  readonly dbIndex: number;
  /** A byte string. */
  readonly key: string;
  readonly type: string;
  /** The size in a node's memory. */
  readonly sizeBytes: number;
}

export interface Corruption {
  readonly error: CorruptFileError;
  /** Undefined for a single part of an AOF, which can be repaired only through its manifest. */
  readonly repair: Repair | undefined;
}

const PART_SUFFIX = /\.\d+\.(base\.(rdb|aof)|incr\.aof)$/;
const LARGEST_KEY_COUNT = 10;
const KEYS_PER_SCAN = 1024;

export class KeyStatistics {
  readonly types = new Map<string, { keys: number; sizeBytes: number }>();
  /** Largest first. */
  readonly largest: KeySummary[] = [];
  /** An example key for each RDB feature that another server must support to load the data. */
  readonly requiredFeatures = new Map<RdbFeature, string>();
  libraries = 0;
  tornTail: TornTail | undefined;
  /** If this is set, the other fields are incomplete. */
  corruption: Corruption | undefined;

  readonly add = (dbIndex: number, entry: Entry): void => {
    const { largest } = this;
    const type = entry.type.name;
    const sizeBytes = entry.keySize + entry.size + (entry.memoryMethods?.getSizeBytes(entry) ?? 0);
    const typeTotals = this.types.get(type) ?? { keys: 0, sizeBytes: 0 };
    this.types.set(type, { keys: typeTotals.keys + 1, sizeBytes: typeTotals.sizeBytes + sizeBytes });
    const rdbFeature = getRequiredFeature(entry);
    if (rdbFeature !== undefined && !this.requiredFeatures.has(rdbFeature))
      this.requiredFeatures.set(rdbFeature, entry.getKeyText());
    if (largest.length === LARGEST_KEY_COUNT && sizeBytes <= largest[LARGEST_KEY_COUNT - 1].sizeBytes) return;
    largest.push({ dbIndex, key: entry.getKeyText(), type, sizeBytes });
    largest.sort((a, b) => b.sizeBytes - a.sizeBytes).splice(LARGEST_KEY_COUNT);
  };
}

/** Returns the RDB files, single-file AOFs and manifests in a data directory, or the manifests in an AOF directory. */
export async function findDataFiles(dir: string): Promise<string[]> {
  const listMatching = async (directory: string, pattern: RegExp) =>
    (await systemDisk.list(directory).catch(() => []))
      .filter((name) => pattern.test(name) && !name.startsWith('temp-'))
      .map((name) => join(directory, name));
  // Parts imply a manifest, even if it is missing.
  const findManifests = async (directory: string): Promise<string[]> => {
    const manifestPaths = await listMatching(directory, /\.manifest$/);
    if (manifestPaths.length > 0) return manifestPaths;
    const stems = new Set((await listMatching(directory, PART_SUFFIX)).map((path) => path.replace(PART_SUFFIX, '')));
    const allPaths = await listMatching(directory, /./);
    return [...stems]
      .filter((stem) => !allPaths.includes(stem + UNFINISHED_SUFFIX))
      .map((stem) => stem + MANIFEST_SUFFIX);
  };
  const manifests = await findManifests(dir);
  if (manifests.length > 0) return manifests;
  const nestedManifests = await Promise.all((await listMatching(dir, /./)).map(findManifests));
  return [...nestedManifests.flat(), ...(await listMatching(dir, /\.(rdb|aof)$/))];
}

/** Creates a node for `checkFile`. It loads no data and opens no port. */
export async function createCheckNode(databaseCount: number): Promise<NodeComponents> {
  const config = new Config();
  config.get(DATABASES).set(databaseCount);
  config.get(APPENDONLY).set(false);
  config.get(SAVE).set([]);
  config.get(LOGLEVEL).set('nothing');
  const node = createNode(config, systemPlatform);
  await node.open();
  return node.server;
}

/**
 * Throws a FileError for any failure but corruption. An AOF is replayed, which takes as much memory as its data; an RDB
 * file is read key by key.
 */
export async function checkFile(node: NodeComponents, path: string): Promise<KeyStatistics> {
  clearDataset(node);
  const statistics = new KeyStatistics();
  const isRdb = path.endsWith('.rdb');
  const reader = isRdb
    ? new DataReader(node, systemDisk, 'scan', createVisitingDestination(node.keyspace, statistics.add))
    : new DataReader(node, systemDisk, 'load');
  const isManifest = path.endsWith(MANIFEST_SUFFIX);
  // A mistyped path is not corruption.
  if (!(await systemDisk.stat(path)) && !(isManifest && (await findDataFiles(dirname(path))).includes(join(path)))) {
    throw new LoadError(path, 'the file is missing');
  }
  try {
    if (isRdb) statistics.libraries = (await reader.readRdb(path)).libraries.size;
    else await (isManifest ? readListedParts(reader, path) : reader.readAof([{ path }]));
  } catch (error) {
    if (!(error instanceof CorruptFileError)) throw error;
    const repair = PART_SUFFIX.test(path) ? undefined : await planRepair(path, error, reader.replay.writtenAtMs);
    statistics.corruption = { error, repair };
  }
  if (isRdb || statistics.corruption !== undefined) return statistics;

  const entry = new Entry();
  for (const { index, store } of node.keyspace.databases) {
    let cursor = 0;
    do cursor = store.scan(cursor, KEYS_PER_SCAN, (record) => statistics.add(index, entry.open(record)));
    while (cursor !== 0);
  }
  statistics.libraries = node.libraries.size;
  statistics.tornTail = reader.tornTail;
  return statistics;
}

async function readListedParts(reader: DataReader, manifestPath: string): Promise<void> {
  const manifest = await readManifest(systemDisk, manifestPath);
  if (manifest === undefined) throw new CorruptFileError(manifestPath, 'the file is missing');
  await reader.readAof(listPartFiles(dirname(manifestPath), manifest));
  const { lastPart } = reader.replay;
  if (lastPart !== undefined) await verifyNoLaterPart(systemDisk, manifestPath, manifest, lastPart.checksum);
}
