/** How scripts and functions interact with the log, replicas, ACL, the memory limit and slots. */
import { expect, test } from 'vitest';
import { startCluster, startServer, waitUntil } from '../../support/index.ts';

const LIBRARY = `#!lua name=counters
redis.register_function('bump', function(keys) return redis.call('incr', keys[1]) end)
redis.register_function{function_name = 'peek', flags = {'no-writes'},
  callback = function(keys) return redis.call('get', keys[1]) end}`;

test('effects and libraries survive a crash, in the log and in a snapshot', async () => {
  const server = await startServer();
  let client = await server.connect();
  await client.call('FUNCTION', 'LOAD', LIBRARY);
  const drawn = await client.call('EVAL', 'redis.call("set", "r", math.random(1e9)) return redis.call("get", "r")', 0);
  await client.send('EVAL', 'redis.call("select", 1) redis.call("set", "r", "other") error("late")', 0);
  for (const count of [1, 2]) {
    await server.kill();
    await server.restart();
    client = await server.connect();
    expect(await client.call('GET', 'r')).toBe(drawn);
    expect(await client.call('EVAL', 'redis.call("select", 1) return redis.call("get", "r")', 0)).toBe('other');
    expect(await client.call('FCALL', 'BUMP', 1, 'n')).toBe(count);
    await client.call('BGREWRITEAOF');
    await waitUntil(async () => /aof_rewrite_in_progress:0/.test(await client.call('INFO')));
  }
});

test('a replica receives libraries and effects, and runs only read-only scripts', async () => {
  const primary = await startServer();
  const writer = await primary.connect();
  await writer.call('FUNCTION', 'LOAD', LIBRARY);
  const reader = await (await startServer({ args: ['--replicaof', '127.0.0.1', String(primary.port)] })).connect();
  await writer.call('FCALL', 'bump', 1, 'n');
  await writer.call('WAIT', 1, 0);

  expect(await reader.call('FCALL_RO', 'peek', 1, 'n')).toBe('1');
  expect(await reader.send('FCALL', 'bump', 1, 'n')).toMatch(/^-READONLY/);
  expect(await reader.send('EVAL', 'return redis.call("del", "n")', 0)).toMatch(/^-READONLY.* script: /);
  await writer.call('FUNCTION', 'DELETE', 'counters');
  await writer.call('WAIT', 1, 0);
  expect(await reader.send('FCALL_RO', 'peek', 1, 'n')).toBe('-ERR Function not found\r\n');
});

test("a script has exactly its client's permissions", async () => {
  const client = await (await startServer()).connect();
  await client.call('ACL', 'SETUSER', 'app', 'on', '>secret', '+@scripting', '+set', '~app:*');
  await client.call('AUTH', 'app', 'secret');
  const run = (call: string) => client.send('EVAL', `return redis.${call}`, 0);

  expect(await run('call("set", "app:1", 1)')).toBe('+OK\r\n');
  expect(await run('pcall("set", "other", 1)')).toBe('-ERR ACL failure in script: No permissions to access a key\r\n');
  expect(await run('pcall("get", "app:1")')).toMatch(/^-ERR ACL failure in script: .* the 'get' command/);
  expect(await run('acl_check_cmd("get", "app:1")')).toBe('$-1\r\n');
  expect(await run('pcall("acl", "setuser", "app", "+@all")')).toMatch(/not allowed from script/);
});

test('over the memory limit, flags decide which scripts start and which commands run', async () => {
  const client = await (await startServer({ args: ['--maxmemory', '1'] })).connect();
  const run = (script: string) => client.send('EVAL', script, 0);

  expect(await run('return 1')).toBe(':1\r\n');
  expect(await run('#!lua\nreturn 1')).toMatch(/^-OOM/);
  expect(await run('return redis.call("set", "k", 1)')).toMatch(/^-OOM/);
  expect(await run('redis.call("del", "k") return redis.call("set", "k", 1)')).toBe('+OK\r\n');
  expect(await run('#!lua flags=allow-oom\nreturn redis.call("set", "k", 1)')).toBe('+OK\r\n');
});

test('in a cluster, a script is limited to its node, and with a #!lua line to its slot', async () => {
  const { primaries } = await startCluster({ shards: 2 });
  const client = await primaries[0].connect();
  // The slots of b, c and a are 3300, 7365 and 15495.
  const get = (key: string, head = '') => client.send('EVAL', `${head}\nreturn redis.pcall("get", "${key}")`, 1, 'b');

  expect(await client.send('EVAL', 'return 1', 1, 'a')).toMatch(/^-MOVED 15495 /);
  expect(await get('c')).toBe('$-1\r\n');
  expect(await get('a')).toBe('-ERR Script attempted to access a non local key in a cluster node\r\n');
  expect(await get('c', '#!lua')).toBe('-ERR Script attempted to access keys that do not hash to the same slot\r\n');
  expect(await get('c', '#!lua flags=allow-cross-slot-keys')).toBe('$-1\r\n');
  expect(await get('b', '#!lua flags=no-cluster')).toMatch(/^-ERR Can not run script on cluster/);
});

test('a script that has written cannot change a key that MIGRATE is about to delete', async () => {
  const [sourceServer, targetServer] = [await startServer(), await startServer()];
  const [migrator, writer, target] = [
    await sourceServer.connect(),
    await sourceServer.connect(),
    await targetServer.connect(),
  ];
  await writer.call('SET', 'leaving', 1);
  await target.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const migrated = migrator.send('MIGRATE', targetServer.host, targetServer.port, 'leaving', 0, 60_000);
  await waitUntil(async () => (await target.call<string>('INFO', 'clients')).includes('blocked_clients:1'));

  const reply = await writer.send('EVAL', 'redis.call("set", "other", 1) return redis.pcall("incr", "leaving")', 0);
  await target.call('CLIENT', 'UNPAUSE');

  expect(await migrated).toBe('+OK\r\n');
  expect(reply).toBe('-ERR Script attempted to access keys that are being moved, and cannot wait for them\r\n');
  expect(await target.call('GET', 'leaving')).toBe('1');
});
