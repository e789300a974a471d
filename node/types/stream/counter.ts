/** The counters of a stream. Clients can set them to any 64-bit integer, so addition saturates. */
import { addInt64, INT64_MAX, type Int64 } from '../../protocol/numbers.ts';

export function addToCounter(value: Int64, amount: Int64): Int64 {
  return addInt64(value, amount) ?? INT64_MAX;
}
