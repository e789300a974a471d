/** Controls V8's garbage collector. */
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Host } from '../platform/platform.ts';
import { getResidentBytes } from './arenas.ts';

let gc: (() => void) | undefined;
let isYoungGenerationFixed = false;

export function collectGarbage(): void {
  if (gc === undefined) {
    setFlagsFromString('--expose-gc');
    gc = runInNewContext('gc') as () => void;
  }
  gc();
}

/** Below this `maxmemory`, the 16 MiB by which V8's young generation can grow is a significant share. */
const SMALL_LIMIT_BYTES = 1024 ** 3;

/** Stops the young generation from growing if `maxmemory` is small, at the cost of more frequent collections. */
export function fitYoungGeneration(limitBytes: number): void {
  const isSmall = limitBytes > 0 && limitBytes < SMALL_LIMIT_BYTES;
  if (isSmall !== isYoungGenerationFixed) setFlagsFromString(`--semi-space-growth-factor=${isSmall ? 1 : 2}`);
  isYoungGenerationFixed = isSmall;
}

const MIN_EXTERNAL_BYTES = 32 * 1024 * 1024;

/** Returns the resident memory outside the arenas and V8's heap: a fixed part, plus client and log buffers. */
function measureExternalBytes(host: Host): number {
  return host.readMemoryUsage().residentBytes - getResidentBytes() - getHeapStatistics().total_physical_size;
}

/**
 * Triggers garbage collections to free the buffers of a huge request, reply or log entry, which an idle node would
 * never collect. No event reports that they became unreachable, so it retries with exponential backoff.
 */
export class BufferCollector {
  private readonly host: Host;
  private readonly fixedBytes: number;
  /** The minimum since the backoff started. Growth beyond it restarts the backoff. */
  private lowestBytes: number;
  private waitedSeconds = 0;

  constructor(host: Host) {
    this.host = host;
    this.fixedBytes = this.lowestBytes = measureExternalBytes(host);
  }

  onSecond(): void {
    const sizeBytes = measureExternalBytes(this.host);
    if (sizeBytes < this.fixedBytes + MIN_EXTERNAL_BYTES) {
      this.lowestBytes = sizeBytes;
      this.waitedSeconds = 0;
      return;
    }
    if (sizeBytes > this.lowestBytes + MIN_EXTERNAL_BYTES) this.waitedSeconds = 0;
    this.lowestBytes = this.waitedSeconds === 0 ? sizeBytes : Math.min(this.lowestBytes, sizeBytes);
    if (++this.waitedSeconds > 1 && Number.isInteger(Math.log2(this.waitedSeconds))) collectGarbage();
  }
}
