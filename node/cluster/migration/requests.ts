/** Parses a sequence of RESP requests from a buffer. */
import { Args } from '../../protocol/args.ts';
import type { Buf } from '../../protocol/bytes.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { MAX_QUERY_BUFFER_BYTES } from '../../protocol/query-buffer.ts';
import { MAX_ARGS, RequestBatch, RequestParser } from '../../protocol/request-parser.ts';

const MALFORMED = new ReplyError('ERR The batch is not a sequence of complete commands');

/** Each yielded `Args` is valid only until the next one. */
export function* parseRequests(buf: Buf, start: number, end: number): Generator<Args> {
  const parser = new RequestParser({ maxBulkBytes: MAX_QUERY_BUFFER_BYTES, maxArgs: MAX_ARGS, errorPrefix: 'invalid' });
  const batch = new RequestBatch();
  const args = new Args();
  for (let offset = start; offset < end; offset = batch.parsedTo) {
    parser.parse(buf, offset, end, batch);
    if (batch.count === 0 || batch.inline) throw MALFORMED;
    for (let index = 0; index < batch.count; index++) {
      batch.open(index, args);
      yield args;
    }
  }
}
