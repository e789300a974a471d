/** A node's traffic counters, which INFO shows and CONFIG RESETSTAT clears. */

/** Scripts can produce unlimited error codes, so their limit is lower, which reserves entries for the node's own. */
const MAX_CODES_FOR_SCRIPTS = 128;
const MAX_CODES = 256;

export class Stats {
  commands = 0;
  connections = 0;
  rejectedConnections = 0;
  inputBytes = 0;
  outputBytes = 0;
  reads = 0;
  writes = 0;
  queryLimitDrops = 0;
  outputLimitDrops = 0;
  evictedClients = 0;
  errorReplies = 0;
  errorsByCode = new Map<string, number>();
  /** The id of the next client. It is never reset. */
  nextClientId = 1;

  countError(message: string, isFromScript = false): void {
    this.errorReplies++;
    const spaceIndex = message.slice(0, 32).indexOf(' ');
    const prefix = spaceIndex < 0 ? 'ERR' : message.slice(0, spaceIndex);
    const isTrackedCode =
      this.errorsByCode.has(prefix) || this.errorsByCode.size < (isFromScript ? MAX_CODES_FOR_SCRIPTS : MAX_CODES);
    const code = isTrackedCode ? prefix : 'ERRORSTATS_OVERFLOW';
    this.errorsByCode.set(code, (this.errorsByCode.get(code) ?? 0) + 1);
  }

  reset(): void {
    Object.assign(this, new Stats(), { nextClientId: this.nextClientId });
  }
}
