/** ACL users behave as in Valkey, and TLS replication works with Valkey at the other end. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { buildTlsFlags, createAuthority, issueCertificate } from '../support/certificates.ts';
import { reservePort, startServer, waitUntil } from '../support/index.ts';

const RULES = `on off nopass resetpass reset >a >b clearselectors allkeys resetkeys ~a* ~b %R~a* %W~a* %R~* %W~c
  allchannels resetchannels &a* &b alldbs resetdbs db=0 db=2,1 db=x +@all -@all +@read -@read +@write -@string +@pubsub
  -@dangerous +@nothing +get -get +set +client -client +client|id -client|id +select|1 +select -select +config|get|a
  (+@all,~b) (+@read,%R~*,db=1) (+publish,&c) () (on)`
  .split(/\s+/)
  .map((rule) => (rule.startsWith('(') ? rule.replaceAll(',', ' ') : rule));

const COMMANDS =
  `GET a, GET b, SET a 1, SET c 1 GET, MGET a b c, STRLEN c, ZRANGESTORE c a 0 1, RENAME b a, SORT a STORE c, DBSIZE,
  ZUNIONSTORE c 2 a b, XREAD STREAMS a c 0 0, BITFIELD a GET u8 0, LPUSH c 1, LPOP c, PUBLISH a1 m, PUBLISH c m,
  SUBSCRIBE a1 b, PSUBSCRIBE a*, PSUBSCRIBE a1, SPUBLISH b m, CLIENT ID, CLIENT LIST, SELECT 1, SELECT 2, SWAPDB 1 2,
  FLUSHALL, PING, AUTH a, WATCH b`.split(/,\s+/);

test('random ACL rules yield the same user and the same permissions as in Valkey', async () => {
  const servers = await Promise.all([startServer(), startServer({ reference: 'valkey' })]);
  const clients = await Promise.all(servers.map((server) => server.connect()));
  const compare = async (...args: string[]) => {
    const [actual, expected] = await Promise.all(clients.map((client) => client.send(...args)));
    expect(actual, args.join(' ')).toBe(expected);
  };
  const property = fc.property(
    fc.array(fc.constantFrom(...RULES), { minLength: 1, maxLength: 20, size: 'max' }),
    async (rules) => {
      await compare('ACL', 'DELUSER', 'ada');
      for (const rule of rules) await compare('ACL', 'SETUSER', 'ada', rule);
      await compare('ACL', 'GETUSER', 'ada');
      // Valkey 9.1.0 lists the implicit `alldbs`.
      const [actual, expected] = await Promise.all(clients.map((client) => client.call<string[]>('ACL', 'LIST')));
      expect(actual).toEqual(expected.map((line) => line.replaceAll(' alldbs', '')));
      await Promise.all(COMMANDS.map((line) => compare('ACL', 'DRYRUN', 'ada', ...line.split(' '))));
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 300 });
});

test.each([
  ['Valkey follows Slotkeep', undefined, 'valkey'],
  ['Slotkeep follows Valkey', 'valkey', undefined],
] as const)('%s over TLS, with a password', async (_, primaryReference, replicaReference) => {
  const ca = await createAuthority();
  const shared = [...buildTlsFlags(ca, await issueCertificate(ca, 'node')), '--repl-diskless-sync-delay', '0'];
  const port = `${await reservePort()}`;
  const start = async (reference: 'valkey' | undefined, ...args: string[]) =>
    (await startServer({ reference, args: [...shared, ...args] })).connect();
  const primary = await start(primaryReference, '--tls-port', port, '--requirepass', 'pw');
  await primary.call('AUTH', 'pw');
  await primary.call('SET', 'before', '1');
  const replica = await start(
    replicaReference,
    '--tls-replication',
    'yes',
    '--primaryauth',
    'pw',
    '--replicaof',
    '127.0.0.1',
    port,
  );

  await waitUntil(async () => (await replica.send('GET', 'before')) === '$1\r\n1\r\n');
  await primary.call('SET', 'after', '2');
  await waitUntil(async () => (await replica.send('GET', 'after')) === '$1\r\n2\r\n');
});
