/** Sends a snapshot to a replica, in either of the two framings of a full sync. */
import { SpillQueue } from '../log/spill-queue.ts';
import type { Dataset } from '../persistence/rdb/dataset.ts';
import { type SaveOptions, saveRdb } from '../persistence/rdb/save.ts';
import type { Platform, Timers } from '../platform/platform.ts';
import { generateRandomHex } from '../platform/random.ts';

const END_MARK_BYTES = 40;
/** A snapshot delays writers and other snapshots, so after this timeout for one chunk the rest spills to disk. */
const STALL_TIMEOUT_MS = 250;

type Write = (bytes: Buffer | string) => Promise<void>;

/** `$<size>` framing. The snapshot goes to disk first, since its size precedes it. */
export function sendWithSize(dataset: Dataset, write: Write, options: SaveOptions): Promise<void> {
  return sendSpilled(dataset.keyspace.platform, write, async (spill) => {
    await saveRdb(dataset, (chunk) => spill.push(chunk), options);
    await write(`$${spill.sizeBytes}\r\n`);
  });
}

/** `$EOF:<mark>` framing, directly to the socket. If the replica stalls, the rest spills to disk. */
export async function sendWithEofMark(dataset: Dataset, write: Write, options: SaveOptions): Promise<void> {
  const { random, timers } = dataset.keyspace.platform;
  const mark = generateRandomHex(random, END_MARK_BYTES / 2);
  let header = `$EOF:${mark}\r\n`;
  let stalledWrite: Promise<void> | undefined;
  await sendSpilled(dataset.keyspace.platform, write, async (spill) => {
    const output = async (chunk: Buffer): Promise<void> => {
      if (stalledWrite !== undefined) return spill.push(chunk);
      // Copied, because `chunk` is reused even if the socket write is still pending.
      const pendingWrite = write(Buffer.concat([Buffer.from(header), chunk]));
      header = '';
      if (!(await waitUnlessStalled(timers, pendingWrite))) stalledWrite = pendingWrite;
    };
    await saveRdb(dataset, output, options);
    await stalledWrite;
  });
  await write(mark);
}

/** Runs `fill`, and then sends the bytes that it has spilled to disk. */
async function sendSpilled(
  platform: Platform,
  write: Write,
  fill: (spill: SpillQueue) => Promise<void>,
): Promise<void> {
  const spill = new SpillQueue(platform);
  try {
    await fill(spill);
    while (spill.sizeBytes > 0) await write(await spill.shift());
  } finally {
    spill.close();
  }
}

function waitUnlessStalled(timers: Timers, work: Promise<void>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const timer = timers.setTimeout(() => resolve(false), STALL_TIMEOUT_MS);
    work.then(() => resolve(true), reject).finally(() => timer.cancel());
  });
}
