/**
 * The compiled scripts, by their SHA-1 and by their text.
 *
 * As in Valkey, the 500 most recently used EVAL scripts are kept. SCRIPT LOAD pins a script, which exempts it from that
 * count. The total text and the total compiled code each have a limit, above which the least recently used are evicted.
 */
import assert from 'node:assert';
import { createHash } from 'node:crypto';
import type { MemoryBudget } from '../memory/budget.ts';
import type { Args } from '../protocol/args.ts';
import { Buf } from '../protocol/bytes.ts';
import type { CompiledChunk } from './lua/compiler/compile.ts';
import { MAX_COMPILED_BYTES } from './lua/memory.ts';
import type { LuaFunction } from './lua/values.ts';

const MAX_EVAL_SCRIPTS = 500;
const MAX_BYTES = 16 * 1024 * 1024;
/** Valkey's lower bound on `maxmemory-scripts`. */
const MIN_EVAL_LIMIT_BYTES = 128 * 1024;
const OVERHEAD_BYTES = 256;
const SHA_CHARS = 40;
const RECENT_ENTRY_COUNT = 256;
const MAX_RECENT_BYTES = 16 * 1024;

export interface Script {
  readonly code: string;
  readonly sha: string;
  readonly flags: number;
  readonly body: LuaFunction;
  readonly compiledBytes: number;
  lastUseSequence: number;
}

export function computeSha1(text: string): string {
  return createHash('sha1').update(text, 'latin1').digest('hex');
}

function getTextBytes(code: string): number {
  return code.length + OVERHEAD_BYTES;
}

/** A direct-mapped cache that finds a script by an argument's bytes, without creating a string. */
class RecentScriptCache {
  private readonly entries: ({ name: Buf; script: Script } | undefined)[] = Array.from({ length: RECENT_ENTRY_COUNT });
  private readonly findByText: (text: string) => Script | undefined;

  constructor(findByText: (text: string) => Script | undefined) {
    this.findByText = findByText;
  }

  find(args: Args, index: number): Script | undefined {
    const size = args.getSize(index);
    if (size < 8 || size > MAX_RECENT_BYTES) return this.findByText(args.getText(index));
    const entryIndex = Math.imul(args.buf.view.getInt32(args.getStart(index) + (size >> 1)) + size, 0x9e3779b1) >>> 24;
    const cachedEntry = this.entries[entryIndex];
    if (cachedEntry !== undefined && args.equals(index, cachedEntry.name, 0, cachedEntry.name.size))
      return cachedEntry.script;
    const text = args.getText(index);
    const script = this.findByText(text);
    if (script !== undefined) this.entries[entryIndex] = { name: Buf.of(text), script };
    return script;
  }

  clear(): void {
    this.entries.fill(undefined);
  }
}

export class ScriptCache {
  sizeBytes = 0;
  compiledBytes = 0;
  additionCount = 0;
  evictionCount = 0;
  private useSequence = 0;
  private unpinnedBytes = 0;
  private maxUnpinnedBytes = Number.POSITIVE_INFINITY;
  private readonly bySha = new Map<string, Script>();
  private readonly byCode = new Map<string, Script>();
  private readonly unpinned = new Set<Script>();
  private readonly recentShas = new RecentScriptCache((sha) => this.bySha.get(sha.toLowerCase()));
  private readonly recentCodes = new RecentScriptCache((code) => this.byCode.get(code));
  private readonly budget: MemoryBudget;

  constructor(budget: MemoryBudget) {
    this.budget = budget;
  }

  get size(): number {
    return this.bySha.size;
  }

  find(args: Args, index: number): Script | undefined {
    return args.getSize(index) === SHA_CHARS ? this.recentShas.find(args, index) : undefined;
  }

  findByCode(args: Args, index: number): Script | undefined {
    return this.recentCodes.find(args, index);
  }

  add(code: string, flags: number, { body, sizeBytes: compiledBytes }: CompiledChunk, isPinned: boolean): Script {
    const textBytes = getTextBytes(code);
    if (!isPinned) this.evictUnpinned(1, textBytes);
    this.evictBySize(textBytes, compiledBytes);
    const script = { code, sha: computeSha1(code), flags, body, compiledBytes, lastUseSequence: ++this.useSequence };
    this.additionCount++;
    this.bySha.set(script.sha, script);
    this.byCode.set(code, script);
    if (!isPinned) this.unpinned.add(script);
    if (!isPinned) this.unpinnedBytes += textBytes;
    this.addUsage(textBytes, compiledBytes);
    return script;
  }

  /** Applies `maxmemory-scripts`, where 0 is no limit, and the current limit of the cache's budget. */
  applyLimits(maxEvalTextBytes: number): void {
    this.maxUnpinnedBytes = Math.max(maxEvalTextBytes || Number.POSITIVE_INFINITY, MIN_EVAL_LIMIT_BYTES);
    this.evictUnpinned(0, 0);
    this.evictBySize(0, 0);
  }

  touch(script: Script): Script {
    script.lastUseSequence = ++this.useSequence;
    return script;
  }

  pin(script: Script): void {
    this.touch(script);
    this.removeFromUnpinned(script);
  }

  clear(): void {
    for (const index of [this.bySha, this.byCode, this.unpinned, this.recentShas, this.recentCodes]) index.clear();
    this.addUsage(-this.sizeBytes, -this.compiledBytes);
    this.unpinnedBytes = 0;
  }

  private evict(script: Script): void {
    this.bySha.delete(script.sha);
    this.byCode.delete(script.code);
    this.removeFromUnpinned(script);
    this.recentShas.clear();
    this.recentCodes.clear();
    this.addUsage(-getTextBytes(script.code), -script.compiledBytes);
    this.evictionCount++;
  }

  private removeFromUnpinned(script: Script): void {
    if (this.unpinned.delete(script)) this.unpinnedBytes -= getTextBytes(script.code);
  }

  private addUsage(textBytes: number, compiledBytes: number): void {
    this.sizeBytes += textBytes;
    this.compiledBytes += compiledBytes;
    assert(this.sizeBytes >= 0 && this.compiledBytes >= 0, 'the cache has freed more bytes than it held');
    this.budget.addBytes(textBytes + compiledBytes);
  }

  /** Evicts unpinned scripts until `addedCount` more, with `addedBytes` of text, are within the limits. */
  private evictUnpinned(addedCount: number, addedBytes: number): void {
    const { unpinned } = this;
    const isOverLimit = () =>
      unpinned.size + addedCount > MAX_EVAL_SCRIPTS || this.unpinnedBytes + addedBytes > this.maxUnpinnedBytes;
    while (unpinned.size > 0 && isOverLimit()) {
      this.evict([...unpinned].reduce((a, b) => (a.lastUseSequence < b.lastUseSequence ? a : b)));
    }
  }

  /** Evicts scripts of any kind until `textBytes` and `compiledBytes` more are within the limits. */
  private evictBySize(textBytes: number, compiledBytes: number): void {
    const maxCompiledBytes = Math.min(MAX_COMPILED_BYTES, this.budget.limitBytes);
    const getLoadFactor = () =>
      Math.max((this.sizeBytes + textBytes) / MAX_BYTES, (this.compiledBytes + compiledBytes) / maxCompiledBytes);
    if (getLoadFactor() <= 1) return;
    // Evicts a quarter at once, so that sorting is rare.
    for (const script of [...this.bySha.values()].sort((a, b) => a.lastUseSequence - b.lastUseSequence)) {
      if (getLoadFactor() > 0.75) this.evict(script);
    }
  }
}
