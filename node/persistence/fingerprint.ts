/** Identifies a data file from its size and both ends: an RDB file starts with its time and ends with its checksum. */
import { createHash } from 'node:crypto';
import { type Disk, readRange, withFile } from '../platform/disk.ts';

const END_BYTES = 4096;

/** Resolves to undefined if the file does not exist. */
export async function computeFingerprint(disk: Disk, path: string): Promise<string | undefined> {
  const stats = await disk.stat(path);
  if (stats === undefined) return undefined;
  const hash = createHash('sha256').update(String(stats.sizeBytes));
  await withFile(disk, path, 'read', async (file) => {
    for (const offset of [0, Math.max(0, stats.sizeBytes - END_BYTES)])
      hash.update(await readRange(file, offset, END_BYTES));
  });
  return hash.digest('hex').slice(0, 16);
}

export async function computeFingerprints(disk: Disk, paths: readonly string[]): Promise<string[]> {
  return (await Promise.all(paths.map((path) => computeFingerprint(disk, path)))).filter(
    (fingerprint) => fingerprint !== undefined,
  );
}
