import { Socket } from 'node:net';
import { expect, test } from 'vitest';
import { Buf } from '../../../node/protocol/bytes.ts';
import { QueryBuffer } from '../../../node/protocol/query-buffer.ts';

test('readRest reads nothing from a destroyed socket', () => {
  const queryBuffer = new QueryBuffer();
  queryBuffer.add(Buf.of('$500\r\n'), 0, 6, 508);
  expect(queryBuffer.readRest(new Socket().destroy(), 508)).toBe(0);
});
