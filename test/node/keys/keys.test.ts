/** The commands on keys of any type and on databases, as a client sees them. */
import { describe, expect, test } from 'vitest';
import { type TestClient, useCluster, useServer } from '../../support/index.ts';

const OK = '+OK\r\n';
const ZERO = ':0\r\n';
const ONE = ':1\r\n';

function createNames(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, i) => `${prefix}${i}`);
}

function setAll(client: TestClient, keys: string[]): Promise<unknown> {
  return Promise.all(keys.map((key) => client.call('SET', key, 'v')));
}

async function scanAll(client: TestClient, options: (string | number)[], onPage?: () => Promise<unknown>) {
  const pages: string[][] = [];
  let cursor = '0';
  do {
    const [next, page] = await client.call<[string, string[]]>('SCAN', cursor, ...options);
    cursor = next;
    pages.push(page);
    await onPage?.();
  } while (cursor !== '0');
  return pages;
}

describe('on one node', () => {
  const server = useServer();
  const send = (line: string) => server.client.send(...line.split(' '));

  test('EXISTS counts a key each time it is named, and DEL once', async () => {
    await send('MSET a 1 b 2');
    expect(await send('EXISTS a a none')).toBe(':2\r\n');
    expect(await send('TOUCH a b none')).toBe(':2\r\n');
    expect(await send('TYPE a')).toBe('+string\r\n');
    expect(await send('DEL a a none')).toBe(ONE);
    expect(await send('RANDOMKEY')).toBe('$1\r\nb\r\n');
    expect(await send('UNLINK b')).toBe(ONE);
    expect(await send('TYPE b')).toBe('+none\r\n');
    expect(await send('RANDOMKEY')).toBe('$-1\r\n');
  });

  test('EXPIRE applies its conditions, treating a persistent key as expiring last', async () => {
    await send('SET k v');
    expect(await send('EXPIREAT k 7000000000 GT')).toBe(ZERO);
    expect(await send('EXPIREAT k 7000000000 XX LT')).toBe(ZERO);
    expect(await send('EXPIREAT k 7000000000 LT')).toBe(ONE);
    expect(await send('EXPIRE k 10 NX')).toBe(ZERO);
    expect(await send('PEXPIREAT k 7000000000500 GT')).toBe(ONE);
    expect(await send('EXPIRETIME k')).toBe(':7000000001\r\n');
    expect(await send('EXPIRE k 9223372036854775')).toBe("-ERR invalid expire time in 'expire' command\r\n");
    expect(await send('PERSIST k')).toBe(ONE);
    expect(await send('PERSIST k')).toBe(ZERO);
    expect(await send('PEXPIRE k -1')).toBe(ONE);
    expect(await send('PTTL k')).toBe(':-2\r\n');
  });

  test.each([3, 20_000])('RENAME, MOVE and COPY preserve a set of %i members and its expiry time', async (count) => {
    const members = createNames('m', count);
    const longKey = 'k'.repeat(200);
    await server.client.call('SADD', 'a', ...members);
    await send('EXPIREAT a 7000000000');
    await send('SET taken v EX 100');
    expect(await send('RENAMENX a taken')).toBe(ZERO);
    expect(await send('RENAME a taken')).toBe(OK);
    expect(await send(`RENAMENX taken ${longKey}`)).toBe(ONE);
    expect(await send(`COPY ${longKey} copy DB 1`)).toBe(ONE);
    expect(await send(`MOVE ${longKey} 1`)).toBe(ONE);
    expect(await send('DBSIZE')).toBe(ZERO);

    await send('SELECT 1');
    await send(`SREM ${longKey} m0`);
    expect(await send(`SCARD ${longKey}`)).toBe(`:${count - 1}\r\n`);
    expect(await send(`EXPIRETIME ${longKey}`)).toBe(':7000000000\r\n');
    await send(`DEL ${longKey}`);
    expect((await server.client.call<string[]>('SMEMBERS', 'copy')).sort()).toEqual(members.sort());
    expect(await send('EXPIRETIME copy')).toBe(':7000000000\r\n');
  });

  test('a key is not lost by renaming, copying or moving it onto itself', async () => {
    const sameObjectError = '-ERR source and destination objects are the same\r\n';
    expect(await send('RENAME k k')).toBe('-ERR no such key\r\n');
    await send('SET k v');
    expect(await send('RENAME k k')).toBe(OK);
    expect(await send('COPY k k REPLACE')).toBe(sameObjectError);
    expect(await send('MOVE k 0')).toBe(sameObjectError);
    expect(await send('GET k')).toBe('$1\r\nv\r\n');
  });

  test('SWAPDB and FLUSHDB affect every connection', async () => {
    const other = await server.connect();
    await other.send('SELECT', 15);
    await other.send('SET', 'key-15', 'v');
    await send('SET key0 v');
    expect(await send('SWAPDB 0 15')).toBe(OK);
    expect(await send('KEYS *')).toBe('*1\r\n$6\r\nkey-15\r\n');
    expect(await send('FLUSHDB ASYNC')).toBe(OK);
    expect(await send('DBSIZE')).toBe(ZERO);
    expect(await other.send('KEYS', '*')).toBe('*1\r\n$4\r\nkey0\r\n');
    expect(await send('SELECT 16')).toBe('-ERR DB index is out of range\r\n');
  });

  test('SCAN returns each stable key once while the database grows and shrinks', async () => {
    const { client } = server;
    const stable = createNames('stable:', 2000);
    await setAll(client, stable);
    const transient = createNames('transient:', 10_000);
    let calls = 0;
    const pages = await scanAll(client, ['MATCH', 'stable:*', 'COUNT', 400], () =>
      calls++ % 2 ? client.call('DEL', ...transient) : client.call('MSET', ...transient.flatMap((key) => [key, 'v'])),
    );
    expect(pages.flat().sort()).toEqual(stable.sort());
  });

  test('SCAN stops after COUNT keys, however few match', async () => {
    await setAll(server.client, createNames('k', 1000));
    await send('SADD only m');
    const pages = await scanAll(server.client, ['TYPE', 'set', 'COUNT', 10]);
    expect(pages.flat()).toEqual(['only']);
    expect(pages.length).toBeGreaterThan(90);
    expect(await send('SCAN 0 TYPE table')).toBe("-ERR unknown type name 'table'\r\n");
    expect(await send('SCAN -1')).toBe('-ERR invalid cursor\r\n');
  });

  test('a pattern of more than a thousand stars matches nothing', async () => {
    await send(`SET ${'k'.repeat(2000)} v`);
    expect(await server.client.call('KEYS', '*?'.repeat(1000))).toHaveLength(1);
    expect(await server.client.call('KEYS', '*?'.repeat(1001))).toEqual([]);
  });

  test("OBJECT reports a key's encoding, and rejects FREQ without an LFU policy", async () => {
    await send('SET k 12');
    expect(await send('OBJECT ENCODING k')).toBe('$3\r\nint\r\n');
    await send('APPEND k 3');
    expect(await send('OBJECT ENCODING k')).toBe('$3\r\nraw\r\n');
    expect(await send('OBJECT FREQ k')).toMatch(/^-ERR An LFU maxmemory policy is not selected/);
    expect(await send('OBJECT IDLETIME none')).toBe('$-1\r\n');
  });

  test("notifications are published in Valkey's order", async () => {
    const subscriber = await server.connect();
    await send('CONFIG SET notify-keyspace-events EAnm');
    await subscriber.send('PSUBSCRIBE', '__keyevent*');
    const commands = ['SET a 1 EX 100', 'RENAME a b', 'COPY b c', 'MOVE c 1', 'GETDEL a', 'INCR b', 'EXPIRE b 0'];
    for (const command of commands) await send(command);
    const expected = [
      ...['0 new a', '0 set a', '0 expire a', '0 new b', '0 rename_from a', '0 rename_to b', '0 new c', '0 copy_to c'],
      ...['1 new c', '0 move_from c', '1 move_to c', '0 keymiss a', '0 incrby b', '0 expired b'],
    ];
    const messages = await Promise.all(expected.map(() => subscriber.nextDecoded<string[]>()));
    expect(messages.map(([, , channel, key]) => `${channel.slice(11).replace('__:', ' ')} ${key}`)).toEqual(expected);
  });
});

describe('in a cluster', () => {
  const cluster = useCluster({ shards: 1 });

  test('there is one database', async () => {
    const client = await cluster.nodes[0].connect();
    expect(await client.send('SELECT', 0)).toBe(OK);
    expect(await client.send('SELECT', 1)).toBe('-ERR DB index is out of range\r\n');
    expect(await client.send('MOVE', 'k', 1)).toBe('-ERR DB index is out of range\r\n');
    expect(await client.send('SWAPDB', 0, 0)).toBe('-ERR SWAPDB is not allowed in cluster mode\r\n');
    expect(await client.send('MSETEX', 2, 'a', 1, 'b', 2)).toMatch(/^-CROSSSLOT/);
  });

  test("SCAN and KEYS cover all slots, or only the slot of the pattern's hash tag", async () => {
    const client = await cluster.nodes[0].connect();
    const tagged = createNames('user{7}:', 25).sort();
    const all = [...createNames('k', 3000), ...tagged].sort();
    await setAll(client, all);
    expect((await scanAll(client, ['COUNT', 100])).flat().sort()).toEqual(all);
    expect((await client.call<string[]>('KEYS', '*')).sort()).toEqual(all);

    const pages = await scanAll(client, ['MATCH', 'user{7}:*']);
    expect(pages.flat().sort()).toEqual(tagged);
    expect(pages.length).toBeLessThan(5);
    expect((await client.call<string[]>('KEYS', 'user{7}*')).sort()).toEqual(tagged);
    expect((await client.call<string[]>('KEYS', '*{7}*')).sort()).toEqual(tagged);
    expect((await client.call<string[]>('KEYS', 'user{[0-9]}*')).sort()).toEqual(tagged);
  });
});
