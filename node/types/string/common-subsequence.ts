/**
 * A longest common subsequence of two byte strings.
 *
 * In the classic table, a cell equals its left neighbor or exceeds it by one, so a row is kept as
 * one bit for each cell: 0 where it increases. An addition then computes a word of the
 * next row at once (Crochemore and others, 2001).
 */
import { reportProgress } from '../../protocol/progress.ts';

/** Bytes that are consecutive in both strings. */
export interface CommonRun {
  aStart: number;
  bStart: number;
  size: number;
}

/** With this many bits in a word, a sum and its carry stay within a signed 32-bit integer. */
const WORD_BITS = 30;
const FULL_WORD = 2 ** WORD_BITS - 1;

/** Returns the runs of the subsequence, last first. Among equally long subsequences it selects the same as Valkey. */
export function findCommonRuns(a: Buffer, b: Buffer): CommonRun[] {
  if (a.length === 0 || b.length === 0) return [];
  const wordCount = Math.ceil(b.length / WORD_BITS);
  const rows = fillRows(a, b, wordCount);
  const runs: CommonRun[] = [];
  for (let i = a.length - 1, j = b.length - 1; i >= 0 && j >= 0;) {
    let size = 0;
    while (size <= i && size <= j && a[i - size] === b[j - size]) size++;
    if (size > 0) {
      i -= size;
      j -= size;
      runs.push({ aStart: i + 1, bStart: j + 1, size });
    } else if ((rows[(i + 1) * wordCount + Math.floor(j / WORD_BITS)] >> (j % WORD_BITS)) & 1) j--;
    else i--;
  }
  return runs;
}

/** Row i is for the first i bytes of `a`. */
function fillRows(a: Buffer, b: Buffer, wordCount: number): Int32Array {
  // A bit mask of the positions in `b` for each byte of `a`. Other bytes get no mask, so the masks never exceed the
  // rows in size.
  const maskOffsets = new Int32Array(256).fill(-1);
  let maskCount = 0;
  for (let i = 0; i < a.length; i++) if (maskOffsets[a[i]] < 0) maskOffsets[a[i]] = wordCount * maskCount++;
  const masks = new Int32Array(wordCount * maskCount);
  for (let j = 0; j < b.length; j++) {
    if (maskOffsets[b[j]] >= 0) masks[maskOffsets[b[j]] + Math.floor(j / WORD_BITS)] |= 1 << (j % WORD_BITS);
  }

  const rows = new Int32Array((a.length + 1) * wordCount).fill(FULL_WORD, 0, wordCount);
  for (let i = 0, index = 0; i < a.length; i++) {
    reportProgress(wordCount);
    let carry = 0;
    for (let word = 0; word < wordCount; word++, index++) {
      const mask = masks[maskOffsets[a[i]] + word];
      const sum = rows[index] + (rows[index] & mask) + carry;
      carry = sum >> WORD_BITS;
      rows[index + wordCount] = (sum | (rows[index] & ~mask)) & FULL_WORD;
    }
  }
  return rows;
}
