/**
 * The list of an AOF's parts, in Redis 7's format: a line `file NAME seq N type b|i|h` for each.
 *
 * Other servers skip what Slotkeep adds, and drop it when they write the manifest: a first line with the checksum of the
 * rest, `crc32 X` on the line of the base, and `id X` on that of an incremental part.
 */
import { basename, dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { type Disk, readRange, withFile } from '../../platform/disk.ts';
import { splitArgs } from '../../protocol/split-args.ts';
import { CorruptFileError, LoadError } from '../file-error.ts';
import {
  describeUnsupportedVersion,
  FORMAT_VERSION,
  formatCheckedLine,
  formatChecksum,
  LINE_PREFIX,
  parseCheckedLine,
} from './checked-line.ts';
import { readPartHeader } from './groups.ts';

interface PartIdentity {
  /** The CRC-32 of a base. */
  readonly baseChecksum?: number;
  /** The id in the header of an incremental part. */
  readonly id?: string;
}

export interface AofPart extends PartIdentity {
  readonly name: string;
  readonly sequence: number;
}

export interface PartFile extends PartIdentity {
  readonly path: string;
  readonly isBase?: boolean;
}

export interface Manifest {
  readonly base: AofPart | undefined;
  /** In the order of replay. */
  readonly increments: readonly AofPart[];
}

export const MANIFEST_SUFFIX = '.manifest';
export const UNFINISHED_SUFFIX = '.unfinished';
const MAX_MANIFEST_BYTES = 1024 * 1024;

export function listParts({ base, increments }: Manifest): AofPart[] {
  return [...(base === undefined ? [] : [base]), ...increments];
}

export function listPartFiles(directory: string, manifest: Manifest): PartFile[] {
  return listParts(manifest).map((part) => ({
    ...part,
    path: join(directory, part.name),
    isBase: part === manifest.base,
  }));
}

export function getNextIncrement(fileNamePrefix: string, manifest: Manifest | undefined): AofPart {
  const sequence = (manifest?.increments.at(-1)?.sequence ?? 0) + 1;
  return { name: `${fileNamePrefix}.${sequence}.incr.aof`, sequence };
}

export function isPartName(fileNamePrefix: string, name: string): boolean {
  return (
    name.startsWith(fileNamePrefix) && /^\.\d+\.(base\.(rdb|aof)|incr\.aof)$/.test(name.slice(fileNamePrefix.length))
  );
}

export function encodeManifest(manifest: Manifest): Buffer {
  const lines = listParts(manifest).map((part) => {
    const { name, sequence, baseChecksum, id } = part;
    const checksumField = baseChecksum === undefined ? '' : ` crc32 ${formatChecksum(baseChecksum)}`;
    const idField = id === undefined ? '' : ` id ${id}`;
    return `file ${quoteName(name)} seq ${sequence} type ${part === manifest.base ? 'b' : 'i'}${checksumField}${idField}\n`;
  });
  const body = lines.join('');
  return Buffer.from(`${formatCheckedLine(formatManifestFields(Buffer.from(body)))}\n${body}`);
}

function formatManifestFields(body: Buffer): string {
  return `manifest=${formatChecksum(crc32(body))}`;
}

/** The checksum is in the first line, so that truncation cannot remove it. */
function verifyManifest(path: string, bytes: Buffer): void {
  const [firstLine] = bytes.toString('latin1').split('\n', 1);
  if (!firstLine.startsWith(LINE_PREFIX)) return;
  const line = parseCheckedLine(firstLine);
  if (line !== undefined && line.version !== FORMAT_VERSION)
    throw new LoadError(path, describeUnsupportedVersion(line.version));
  if (line?.fields === formatManifestFields(bytes.subarray(firstLine.length + 1))) return;
  throw new CorruptFileError(path, 'it does not match the checksum in its first line');
}

function quoteName(name: string): string {
  if (/^[\w.-]+$/.test(name)) return name;
  return `"${Buffer.from(name).toString('hex').replace(/../g, '\\x$&')}"`;
}

/** Returns undefined if the file does not exist. */
export async function readManifest(disk: Disk, path: string): Promise<Manifest | undefined> {
  const stats = await disk.stat(path);
  if (stats === undefined) return undefined;
  if (stats.sizeBytes > MAX_MANIFEST_BYTES) throw new CorruptFileError(path, 'it is larger than 1 MiB');
  const bytes = await withFile(disk, path, 'read', (file) => readRange(file, 0, stats.sizeBytes));
  verifyManifest(path, bytes);
  let base: AofPart | undefined;
  const increments: AofPart[] = [];
  for (const [index, line] of bytes.toString('latin1').split('\n').entries()) {
    if (line.trim() === '' || line.startsWith('#')) continue;
    const createLineError = (cause: string) => new CorruptFileError(path, `in line ${index + 1}: ${cause}`);
    const tokens = splitArgs(line) ?? [];
    const getField = (key: string) =>
      tokens.find((_, tokenIndex) => tokenIndex % 2 === 1 && tokens[tokenIndex - 1].toLowerCase() === key) ?? '';
    const part = { name: Buffer.from(getField('file'), 'latin1').toString(), sequence: Number(getField('seq')) };
    const type = getField('type');
    if (!/^[^/\\\0]+$/.test(part.name) || !/^\d{1,15}$/.test(getField('seq')) || !/^[bih]$/.test(type)) {
      throw createLineError('expected "file NAME seq NUMBER type b|i|h"');
    }
    if (type === 'b' && base !== undefined) throw createLineError('there is a second base');
    if (type === 'i' && part.sequence <= (increments.at(-1)?.sequence ?? -1))
      throw createLineError('the parts are out of order');
    if (type === 'b')
      base = { ...part, baseChecksum: getField('crc32') ? Number.parseInt(getField('crc32'), 16) : undefined };
    if (type === 'i') increments.push({ ...part, id: getField('id') || undefined });
  }
  if (base === undefined && increments.length === 0) throw new CorruptFileError(path, 'it lists no file');
  return { base, increments };
}

/**
 * Throws if a part continues the last one in `manifest`, which ends with `lastChecksum`. Such a part gets its first
 * group only once it is listed, so the manifest is older than the parts.
 */
export async function verifyNoLaterPart(
  disk: Disk,
  path: string,
  manifest: Manifest,
  lastChecksum: number,
): Promise<void> {
  const { name } = getNextIncrement(basename(path, MANIFEST_SUFFIX), manifest);
  const partPath = join(dirname(path), name);
  const stats = await disk.stat(partPath);
  if (stats === undefined) return;
  const header = await withFile(disk, partPath, 'read', readPartHeader);
  if (header?.previousChecksum !== lastChecksum || stats.sizeBytes === header.sizeBytes) return;
  throw new CorruptFileError(path, `it does not list ${name}, which continues its last part`);
}
