import { expect, test } from 'vitest';
import { captureLogEntries } from '../../../support/in-process-node.ts';
import { useServer } from '../../../support/index.ts';

const server = useServer({ args: ['--appendonly', 'no'] });
const send = (line: string) => server.client.send(...line.split(' '));

test.each([
  ['listpack', 'v'],
  ['hashtable', 'v'.repeat(65)],
])('fields of a %s are set, read, incremented and removed', async (encoding, filler) => {
  expect(await send(`HSET h filler ${filler} n 9223372036854775806 f 1.5`)).toBe(':3\r\n');
  expect(await server.client.call('OBJECT', 'ENCODING', 'h')).toBe(encoding);
  expect(await send('HINCRBY h n 1')).toBe(':9223372036854775807\r\n');
  expect(await send('HINCRBY h n 1')).toBe('-ERR increment or decrement would overflow\r\n');
  expect(await send('HINCRBY h f 1')).toBe('-ERR hash value is not an integer\r\n');
  expect(await send('HINCRBYFLOAT h f 0.25')).toBe('$4\r\n1.75\r\n');
  expect(await send('HSETNX h f 0')).toBe(':0\r\n');
  expect(await send('HDEL h filler n missing')).toBe(':2\r\n');
  expect(await send('HGETALL h')).toBe('*2\r\n$1\r\nf\r\n$4\r\n1.75\r\n');
  expect(await send('HRANDFIELD h -2 WITHVALUES')).toBe('*4\r\n$1\r\nf\r\n$4\r\n1.75\r\n$1\r\nf\r\n$4\r\n1.75\r\n');
  expect(await send('HGETDEL h FIELDS 2 f f')).toBe('*2\r\n$4\r\n1.75\r\n$-1\r\n');
  expect(await send('EXISTS h')).toBe(':0\r\n');
});

test('an expiry time is exact, is kept by an increment and is cleared by HSET', async () => {
  await send('HSETEX h PXAT 9223372036854775807 FIELDS 2 a 1 b 2');
  await send('HINCRBY h a 1000');
  await send('HSET h b 2');
  expect(await send('HPEXPIRETIME h FIELDS 3 a b c')).toBe('*3\r\n:9223372036854775807\r\n:-1\r\n:-2\r\n');
});

test.each([
  ['HEXPIRE h 5 NX FIELDS 3 plain timed missing', ['HPEXPIREAT h 1005000 FIELDS 1 plain']],
  ['HEXPIRE h 0 FIELDS 2 plain missing', ['HDEL h plain']],
  ['HEXPIRE h 5 FIELDS 1 missing', []],
  ['HPERSIST h FIELDS 2 plain timed', ['HPERSIST h FIELDS 1 timed']],
  ['HSETEX h XX FNX PX 5 FIELDS 1 a 1', ['HSETEX h PXAT 1000005 FIELDS 1 a 1']],
  ['HSETEX h FXX KEEPTTL FIELDS 1 timed 1', ['HSETEX h KEEPTTL FIELDS 1 timed 1']],
  ['HSETEX h XX FIELDS 1 a 1', ['HSET h a 1']],
  ['HSETEX h PXAT 1 FIELDS 1 plain 1', ['HDEL h plain']],
  ['HSETEX h NX FIELDS 1 a 1', []],
  ['HGETEX h FIELDS 1 plain', []],
  ['HGETEX h PX 5 FIELDS 1 plain', ['HPEXPIREAT h 1000005 FIELDS 1 plain']],
  ['HGETDEL h FIELDS 1 plain', ['HDEL h plain']],
  ['HINCRBYFLOAT h plain 1', ['HSET h plain 2.5']],
  ['HINCRBYFLOAT h timed 1', ['HSETEX h PXAT 1009000 FIELDS 1 timed 3']],
])('%s is logged without relative times or conditions', async (line, logged) => {
  expect(await captureLogEntries(1_000_000, ['HSET h plain 1.5', 'HSETEX h EX 9 FIELDS 1 timed 2'], line)).toEqual(
    logged,
  );
});
