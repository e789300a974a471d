/** Each ACL permission, tested with a client that does not have it, on every path that runs a command. */
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  createTestDir,
  readInfoNumber,
  startServer,
  type TestClient,
  useServer,
  waitUntil,
} from '../../support/index.ts';

const NO_KEY = '-NOPERM No permissions to access a key\r\n';
const NO_CHANNEL = '-NOPERM No permissions to access a channel\r\n';
const NO_DATABASE = '-NOPERM No permissions to access database\r\n';
const formatCommandDenial = (name: string) => `-NOPERM User ada has no permissions to run the '${name}' command\r\n`;
/** The SHA-256 of the password "secret". */
const HASH = '2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b';

const send = (client: TestClient, line: string) => client.send(...line.split(' '));

describe('a restricted user', () => {
  const server = useServer();
  const applyRules = (rules: string) => server.client.call('ACL', 'SETUSER', 'ada', ...rules.split(' '));

  async function connectWithRules(rules: string): Promise<TestClient> {
    await applyRules(`reset on nopass ${rules}`);
    const client = await server.connect();
    await client.call('AUTH', 'ada', 'any');
    return client;
  }

  test.each([
    ['~* +@read -strlen', 'GET a', 'STRLEN a', formatCommandDenial('strlen')],
    ['~* +@all -@write +incr', 'INCR a', 'DEL a', formatCommandDenial('del')],
    ['+client -client|list', 'CLIENT ID', 'CLIENT LIST', formatCommandDenial('client|list')],
    ['+select|1', 'SELECT 1', 'SELECT 2', formatCommandDenial('select')],
    ['+select|1 -@connection +echo', 'ECHO a', 'SELECT 1', formatCommandDenial('select')],
    ['+@all ~a*', 'MSET a1 b a2 b', 'MSET a1 b b1 b', NO_KEY],
    ['+@all %R~a', 'GET a', 'SET a 1', NO_KEY],
    ['+@all %W~a', 'SET a 1', 'SET a 1 GET', NO_KEY],
    ['+@all %R~a %W~b', 'COPY a b', 'COPY b a', NO_KEY],
    ['+@all %R~a %W~b', 'ZUNIONSTORE b 1 a', 'ZUNIONSTORE b 2 a b', NO_KEY],
    ['+@all %R~a %W~b', 'SORT a STORE b', 'SORT a STORE b STORE a', NO_KEY],
    ['+@all ~a', 'GEORADIUS a 0 0 1 m STORE a', 'GEORADIUS a 0 0 1 m STORE a STORE b', NO_KEY],
    ['+@all ~a', 'XREAD STREAMS a 0', 'XREAD STREAMS a b 0 0', NO_KEY],
    ['+@all ~a', 'OBJECT ENCODING a', 'WATCH b', NO_KEY],
    ['(+@all ~a) (+@all ~b)', 'GET b', 'MGET a b', NO_KEY],
    [
      '+@all ~a',
      'SORT a BY nosort GET #',
      'SORT a BY w*',
      '-ERR BY option of SORT denied due to insufficient ACL permissions.\r\n',
    ],
    [
      '+@all ~a ~w*',
      'SORT_RO a',
      'SORT_RO a GET w*',
      '-ERR GET option of SORT denied due to insufficient ACL permissions.\r\n',
    ],
    ['+@all &a*', 'PUBLISH a1 b', 'PUBLISH b a1', NO_CHANNEL],
    ['+@all &a*', 'SPUBLISH a1 b', 'SSUBSCRIBE b', NO_CHANNEL],
    ['+@all &a*', 'SUBSCRIBE a1', 'SUBSCRIBE a2 b', NO_CHANNEL],
    ['+@all &a*', 'PSUBSCRIBE a*', 'PSUBSCRIBE a?', NO_CHANNEL],
    ['+@all ~* db=1', 'PING', 'GET a', NO_DATABASE],
    ['+@all ~* db=1', 'SELECT 1', 'SELECT 0', NO_DATABASE],
    ['+@all ~* db=0,1', 'MOVE a 1', 'MOVE a 2', NO_DATABASE],
    ['+@all ~* db=0,1', 'COPY a b DB 1', 'COPY a b DB 1 DB 2', NO_DATABASE],
    ['+@all ~* db=0,1', 'SWAPDB 0 1', 'SWAPDB 0 2', NO_DATABASE],
    ['+@all ~* db=0,1', 'FLUSHDB', 'FLUSHALL', NO_DATABASE],
  ])('with %s may run %s but not %s', async (rules, allowed, denied, error) => {
    const client = await connectWithRules(rules);
    expect(await send(client, allowed)).not.toMatch(/^-/);
    expect(await send(client, denied)).toBe(error);
  });

  test('is checked when a command is queued, and again at EXEC', async () => {
    const client = await connectWithRules('+@all ~a ~b');
    await client.send('MULTI');
    expect(await send(client, 'SET c 1')).toBe(NO_KEY);
    expect(await client.send('EXEC')).toMatch(/^-EXECABORT/);

    for (const line of ['MULTI', 'SET a 1', 'SET b 1']) await send(client, line);
    await applyRules('resetkeys ~a');
    expect(await client.send('EXEC')).toBe(`-EXECABORT Transaction discarded because of: ${NO_KEY.slice(1)}`);
    expect(await server.client.call('DBSIZE')).toBe(0);
  });

  test('is checked in the database that its transaction has selected', async () => {
    const client = await connectWithRules('+@all ~* db=0 (+@all ~a db=1)');
    for (const line of ['MULTI', 'SELECT 1']) await send(client, line);
    expect(await send(client, 'GET a')).toBe('+QUEUED\r\n');
    expect(await send(client, 'GET b')).toBe(NO_KEY);
  });

  test('is checked in each command of a script or a function', async () => {
    const client = await connectWithRules('+@all -del ~a &news db=0');
    const run = (call: string) => client.send('EVAL', `return redis.call(${call})`, 0);
    const formatScriptDenial = (error: string) => `-ERR ACL failure in script: ${error.slice('-NOPERM '.length, -2)}`;
    expect(await run("'SET', 'a', 1")).toBe('+OK\r\n');
    expect(await run("'SET', 'b', 1")).toContain(formatScriptDenial(NO_KEY));
    expect(await run("'DEL', 'a'")).toContain(formatScriptDenial(formatCommandDenial('del')));
    expect(await run("'PUBLISH', 'other', 1")).toContain(formatScriptDenial(NO_CHANNEL));
    expect(await run("'SELECT', 1")).toContain(formatScriptDenial(NO_DATABASE));
    expect(await run("'SORT', 'a', 'GET', '*'")).toContain('insufficient ACL permissions');
    expect(await client.send('EVAL', 'return 1', 1, 'b')).toBe(NO_KEY);
    const checkScript = "return {redis.acl_check_cmd('GET', 'a'), redis.acl_check_cmd('GET', 'b')}";
    expect(await client.call('EVAL', checkScript, 0)).toEqual([1, null]);

    const library = "#!lua name=l\nredis.register_function('f', function() return redis.call('SET', 'b', 1) end)";
    await server.client.call('FUNCTION', 'LOAD', library);
    expect(await client.send('FCALL', 'f', 0)).toContain(formatScriptDenial(NO_KEY));
    expect(await server.client.call('KEYS', '*')).toEqual(['a']);
    expect(await server.client.send('FCALL', 'f', 0)).toBe('+OK\r\n');
  });

  test('is checked again when its blocked command resumes', async () => {
    const client = await connectWithRules('+@all ~list');
    const reply = send(client, 'BLPOP list 0');
    await waitUntil(async () => (await readInfoNumber(server.client, 'blocked_clients')) === 1);
    await applyRules('resetkeys');
    await send(server.client, 'RPUSH list a');
    expect(await reply).toBe(NO_KEY);
    expect(await server.client.call('LLEN', 'list')).toBe(1);
  });

  test('is disconnected when it loses a subscribed channel, or is deleted', async () => {
    const [permitted, revoked] = [await connectWithRules('+@all &a &b'), await connectWithRules('+@all &a &b')];
    await permitted.send('SUBSCRIBE', 'a');
    await revoked.send('SUBSCRIBE', 'b');
    await applyRules('resetchannels &a');
    await revoked.closed;
    expect(await server.client.call('PUBLISH', 'a', 'hello')).toBe(1);
    await server.client.call('ACL', 'DELUSER', 'ada');
    await permitted.closed;
  });

  test('has its denials recorded in ACL LOG, and can be checked with DRYRUN', async () => {
    const client = await connectWithRules('+get ~a');
    await send(server.client, 'ACL LOG RESET');
    for (const line of ['GET b', 'PING', 'GET b']) await send(client, line);
    const entries = await server.client.call<unknown[][]>('ACL', 'LOG');
    expect(entries.map((entry) => entry.slice(0, 10).join(' '))).toEqual([
      'count 2 reason key context toplevel object b username ada',
      'count 1 reason command context toplevel object ping username ada',
    ]);
    expect(await send(server.client, 'ACL DRYRUN ada GET a')).toBe('+OK\r\n');
    expect(await server.client.call('ACL', 'DRYRUN', 'ada', 'GET', 'b')).toBe(
      "User ada has no permissions to access the 'b' key",
    );
  });

  test('is unchanged by SETUSER if one rule is invalid', async () => {
    const client = await connectWithRules('+get ~a');
    expect(await send(server.client, 'ACL SETUSER ada +@all allkeys +nothing')).toBe(
      "-ERR Error in ACL SETUSER modifier '+nothing': Unknown command or category name in ACL\r\n",
    );
    expect(await send(client, 'GET b')).toBe(NO_KEY);
  });
});

describe('users persist', () => {
  const RULES = 'ACL SETUSER ada on >secret %R~a"* &news db=1,0 +@read -keys (~b +set)';
  const LINE = `user ada on sanitize-payload #${HASH} %R~a"* resetchannels &news db=0,1 -@all +@read -keys (~b resetchannels -@all +set)`;
  const listUsers = async (client: TestClient) => client.call<string[]>('ACL', 'LIST');

  test('in the configuration, by CONFIG REWRITE', async () => {
    const server = await startServer({ conf: `user bob on #${HASH} ( ~b +get )\n` });
    const client = await server.connect();
    for (const line of [RULES, 'ACL DELUSER bob', 'CONFIG SET requirepass pw', 'CONFIG REWRITE', 'CONFIG REWRITE']) {
      await client.call(...line.split(' '));
    }
    expect(readFileSync(server.confPath, 'utf8').match(/^user \w+/gm)).toEqual(['user ada']);

    await server.restart();
    const newClient = await server.connect();
    await newClient.call('AUTH', 'pw');
    expect((await listUsers(newClient))[0]).toBe(LINE);
  });

  test('in the ACL file, which is loaded atomically', async () => {
    const dir = createTestDir();
    const path = join(dir, 'users.acl');
    writeFileSync(path, 'user default on nopass ~* &* +@all\n', { mode: 0o600 });
    const server = await startServer({ dir, args: ['--aclfile', 'users.acl'] });
    const client = await server.connect();
    for (const line of [RULES, 'ACL SAVE', 'ACL DELUSER ada', 'ACL LOAD']) await client.call(...line.split(' '));
    expect((await listUsers(client))[0]).toBe(LINE);
    expect(statSync(path).mode & 0o777).toBe(0o600);

    writeFileSync(path, 'user bob on\nuser eve +nothing\n');
    const expectedError = "users.acl:2: Error in the rule '+nothing': Unknown command or category name in ACL.";
    expect(await send(client, 'ACL LOAD')).toBe(`-ERR ${expectedError} No user has been changed.\r\n`);
    expect(await client.call('ACL', 'USERS')).toEqual(['ada', 'default']);
    await expect(server.restart()).rejects.toThrow(expectedError);
  });

  test('and an error quotes a non-ASCII rule unchanged', async () => {
    await expect(startServer({ conf: 'user app on clé\n' })).rejects.toThrow("Error in the rule 'clé': Syntax error.");
  });

  test('and a saved nopass default user does not override requirepass', async () => {
    const server = await startServer({ conf: 'requirepass pw\nuser default on nopass ~* &* +@all\n' });
    expect(await (await server.connect()).send('PING')).toBe('-NOAUTH Authentication required.\r\n');
  });
});

test('a lower acllog-max-len removes entries only when the next one is added', async () => {
  const client = await (await startServer()).connect();
  for (const user of ['first', 'second']) await client.send('AUTH', user, 'wrong');
  await client.call('CONFIG', 'SET', 'acllog-max-len', 1);
  expect(await client.call('ACL', 'LOG')).toHaveLength(2);
  await client.send('AUTH', 'third', 'wrong');
  expect(await client.call('ACL', 'LOG')).toHaveLength(1);
});
