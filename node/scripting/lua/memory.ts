/**
 * Prevents scripts from exhausting the JavaScript heap, which would abort the process.
 *
 * Code that creates a large value calls `allocate` first. Small values are accounted for by the fuel that their code
 * consumes. The actual heap size is measured every few megabytes.
 */
import { getHeapStatistics } from 'node:v8';
import { HEAP_LIMIT_BYTES } from '../../memory/budget.ts';
import { collectGarbage } from '../../memory/garbage.ts';
import type { Buf } from '../../protocol/bytes.ts';
import { LuaError, vm } from './values.ts';

/** A growing table needs its old and its new storage at once, so most of the heap stays free. */
const MAX_HEAP_BYTES = Math.min(HEAP_LIMIT_BYTES / 4, 2 ** 30);
/** The limit on the compiled code of cached scripts, and again on that of libraries. */
export const MAX_COMPILED_BYTES = Math.floor(MAX_HEAP_BYTES / 4);
/**
 * A run that has allocated less than this gets a 50% higher limit. A runaway script's memory is not always freed at
 * once, since V8 may still be compiling one of its closures, and the next script must not fail because of it.
 */
const SMALL_RUN_BYTES = 16 * 1024 * 1024;
const MEASURE_EVERY_BYTES = 8 * 1024 * 1024;
/** V8 keeps longer strings that come from a Buffer outside its heap, where they would not be measured. */
const MAX_CHUNK_BYTES = 512 * 1024;

/** One scratch array for each length at which `String.fromCharCode` is faster than a call into Node. */
const SHORT_CODES = Array.from({ length: 25 }, (_, size) => Array.from({ length: size }, () => 0));

export function beginRun(): void {
  vm.runBytes = 0;
}

export function createOutOfMemoryError(): LuaError {
  return new LuaError('not enough memory');
}

export function allocate(sizeBytes: number): void {
  vm.fuel -= sizeBytes >>> 4;
  vm.unmeasuredBytes += sizeBytes;
  vm.runBytes += sizeBytes;
  if (vm.unmeasuredBytes > MEASURE_EVERY_BYTES) checkHeapLimit(sizeBytes);
}

function checkHeapLimit(sizeBytes: number): void {
  const scriptLimitBytes = vm.runBytes <= SMALL_RUN_BYTES ? 1.5 * MAX_HEAP_BYTES : MAX_HEAP_BYTES;
  // Subscriptions and other budgeted state share the heap. They do not count as long as half of it stays free.
  const otherBytes = vm.getOtherHeapBytes();
  const limitBytes = Math.min(scriptLimitBytes + otherBytes, HEAP_LIMIT_BYTES / 2);
  const fits = () => getHeapStatistics().used_heap_size + sizeBytes <= limitBytes;
  if (!fits()) {
    vm.fuel = -1;
    if (sizeBytes <= MAX_HEAP_BYTES) collectGarbage();
    if (!fits()) throw createOutOfMemoryError();
  }
  vm.unmeasuredBytes = 0;
}

/** Copies bytes into a Lua string. */
export function toLuaString(buf: Buf, start: number, size: number): string {
  if (size >= SHORT_CODES.length) return toLongLuaString(buf, start, size);
  const { bytes } = buf;
  const codes = SHORT_CODES[size];
  for (let i = 0; i < size; i++) codes[i] = bytes[start + i];
  return String.fromCharCode(...codes);
}

function toLongLuaString(buf: Buf, start: number, size: number): string {
  allocate(size);
  if (size <= MAX_CHUNK_BYTES) return buf.getText(start, size);
  const chunks: string[] = [];
  for (let offset = 0; offset < size; offset += MAX_CHUNK_BYTES) {
    chunks.push(buf.getText(start + offset, Math.min(MAX_CHUNK_BYTES, size - offset)));
  }
  return chunks.join('');
}

const CHUNK_OVERHEAD_BYTES = 16;
const MAX_UNJOINED_CHUNKS = 4096;
/** Up to this size V8's concatenation is faster than joining, and its rope takes little memory. */
const MAX_CONCATENATED_BYTES = 1024;

/** Builds a string from any number of parts. */
export class StringBuilder {
  size = 0;
  private head = '';
  private readonly joined: string[] = [];
  private chunks: string[] = [];

  add(text: string): void {
    allocate(text.length + CHUNK_OVERHEAD_BYTES);
    this.size += text.length;
    if (this.size <= MAX_CONCATENATED_BYTES) {
      this.head += text;
      return;
    }
    if (this.chunks.push(text) < MAX_UNJOINED_CHUNKS && text.length < MAX_CHUNK_BYTES) return;
    this.joined.push(this.chunks.join(''));
    this.chunks = [];
    if (this.size > MAX_HEAP_BYTES / 2) throw createOutOfMemoryError();
  }

  /**
   * Adds `text` with each match of a global `pattern` replaced. Works in chunks, since V8 retains all matches at once.
   */
  addReplaced(text: string, pattern: RegExp, replace: (match: string) => string): void {
    if (text.search(pattern) < 0) return this.add(text);
    for (let offset = 0; offset < text.length; offset += MAX_CHUNK_BYTES) {
      this.add(text.slice(offset, offset + MAX_CHUNK_BYTES).replace(pattern, replace));
    }
  }

  finish(): string {
    allocate(this.size);
    return this.size <= MAX_CONCATENATED_BYTES ? this.head : [this.head].concat(this.joined, this.chunks).join('');
  }
}
