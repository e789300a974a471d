/** The commands of the `churn` row: every type is written, read, trimmed, expired and deleted. */
import type { Argument } from '../../router/core/index.ts';

/** Small values are batched into commands of about this size, so that they also replace the dataset quickly. */
const COMMAND_BYTES = 1024;
const MAX_VALUES_PER_COMMAND = 24;
/** The number of collections of each type that receive writes at one time. The window advances to newer keys. */
const ACTIVE_COLLECTIONS = 400;
const COMMANDS_PER_NEW_COLLECTION = 40;
const MAX_TTL_MS = 60_000;
export const MAX_VALUE_BYTES = 32 * 1024;

const FILLER = 'x'.repeat(MAX_VALUE_BYTES);

const pickRandomIndex = (count: number) => Math.floor(Math.random() * count);

export class ChurnLoad {
  /** Values are from half to twice this size. */
  typicalBytes = 0;
  writtenBytes = 0;
  private commandCount = 0;
  private stringCount = 0;

  private readonly mix: (() => Argument[])[] = [
    () => ['MSET', ...this.createValues(() => [this.createStringKey()])],
    () => ['MSET', ...this.createValues(() => [this.createStringKey()])],
    () => ['SET', this.createStringKey(), this.createValue(), 'PX', 1 + pickRandomIndex(MAX_TTL_MS)],
    () => ['SET', this.pickStringKey(), this.createValue()],
    () => ['APPEND', this.pickStringKey(), this.createValue()],
    () => ['GET', this.pickStringKey()],
    () => ['EXISTS', this.pickStringKey(), this.pickStringKey()],
    () => ['PEXPIRE', this.pickStringKey(), 1 + pickRandomIndex(MAX_TTL_MS)],
    () => ['DEL', this.pickStringKey()],
    () => ['INCR', this.pickCollectionKey('counter')],
    () => ['HSET', this.pickCollectionKey('hash'), ...this.createValues(() => [pickRandomIndex(500)])],
    () => ['HDEL', this.pickCollectionKey('hash'), pickRandomIndex(500), pickRandomIndex(500)],
    () => ['HGET', this.pickCollectionKey('hash'), pickRandomIndex(500)],
    () => ['RPUSH', this.pickCollectionKey('list'), ...this.createValues()],
    () => ['LPOP', this.pickCollectionKey('list')],
    () => ['SADD', this.pickCollectionKey('set'), ...this.createValues()],
    () => ['SPOP', this.pickCollectionKey('set')],
    () => ['ZADD', this.pickCollectionKey('zset'), ...this.createValues(() => [pickRandomIndex(1000)])],
    () => ['ZPOPMIN', this.pickCollectionKey('zset')],
    () => ['XADD', this.pickCollectionKey('stream'), 'MAXLEN', 20, '*', ...this.createValues(() => ['field'])],
    () => ['PEXPIRE', this.pickCollectionKey(pickRandomIndex(2) ? 'hash' : 'zset'), 1 + pickRandomIndex(MAX_TTL_MS)],
  ];

  nextCommand(): Argument[] {
    this.commandCount++;
    return this.mix[pickRandomIndex(this.mix.length)]();
  }

  private createStringKey(): string {
    return `string:${this.stringCount++}`;
  }

  /**
   * Picks mostly recent keys, but some of every age. Old keys outlive adjacent allocations, which causes fragmentation.
   */
  private pickStringKey(): string {
    return `string:${this.stringCount - Math.floor(this.stringCount ** Math.random())}`;
  }

  private pickCollectionKey(type: string): string {
    return `${type}:${Math.floor(this.commandCount / COMMANDS_PER_NEW_COLLECTION) + pickRandomIndex(ACTIVE_COLLECTIONS)}`;
  }

  private createValue(): string {
    const sizeBytes = Math.round(this.typicalBytes * 2 ** (2 * Math.random() - 1));
    this.writtenBytes += sizeBytes;
    // The random prefix makes set members distinct.
    return String(pickRandomIndex(1e6)).padEnd(sizeBytes, FILLER);
  }

  private createValues(createPrefix: () => Argument[] = () => []): Argument[] {
    const count = Math.min(Math.ceil(COMMAND_BYTES / this.typicalBytes), MAX_VALUES_PER_COMMAND);
    const args: Argument[] = [];
    for (let i = 0; i < count; i++) args.push(...createPrefix(), this.createValue());
    return args;
  }
}
