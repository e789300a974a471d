import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ChangeLog } from '../../../node/log/change-log.ts';
import { Buf } from '../../../node/protocol/bytes.ts';

test('the ring retains its backlog and all unread bytes when it wraps, grows and shrinks', async () => {
  const step = fc.tuple(fc.string({ minLength: 1, maxLength: 150, size: 'max' }), fc.nat(200));
  await fc.assert(
    fc.property(fc.array(step, { maxLength: 60, size: 'max' }), (steps) => {
      const log = new ChangeLog();
      log.backlogBytes = 64;
      const reader = { offset: 0, wake() {} };
      log.addReader(reader);
      let written = '';
      for (const [text, readBytes] of steps) {
        log.append(Buf.of(text), 0, text.length);
        written += text;
        expect(log.tail).toBeLessThanOrEqual(Math.min(reader.offset, Math.max(written.length - 64, 0)));
        let retained = '';
        while (log.tail + retained.length < log.head)
          retained += log.read(log.tail + retained.length).toString('latin1');
        expect(retained).toBe(written.slice(log.tail));
        reader.offset = Math.min(reader.offset + readBytes, log.head);
      }
    }),
    { seed: 13, numRuns: 200 },
  );
});
