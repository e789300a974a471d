import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createTestDir, startServer } from '../../../support/index.ts';
import { HAS_PRLIMIT, limitFileSize } from '../../../support/resource-limits.ts';

const getMode = (path: string) => statSync(path).mode & 0o777;

async function startWithAclFile(content: string) {
  const directory = createTestDir();
  const path = join(directory, 'users.acl');
  writeFileSync(path, content);
  const server = await startServer({ args: ['--aclfile', path] });
  return { directory, path, server, client: await server.connect() };
}

test.runIf(HAS_PRLIMIT)('CONFIG REWRITE on a full disk fails, and the file keeps its password', async () => {
  const conf = `${'# comment\n'.repeat(1000)}requirepass secret\n`;
  const server = await startServer({ conf });
  const client = await server.connect();
  await client.call('AUTH', 'secret');
  limitFileSize(server, 4096);

  expect(await client.send('CONFIG', 'REWRITE')).toBe('-ERR Rewriting config file: file too large\r\n');
  expect(readFileSync(server.confPath, 'utf8')).toBe(conf);
  expect(readdirSync(server.dir).filter((name) => name.startsWith('server.conf'))).toEqual(['server.conf']);
});

test.runIf(HAS_PRLIMIT)('ACL SAVE on a full disk fails, and the file is intact', async () => {
  const content = 'user default on nopass ~* +@all\n';
  const { directory, path, server, client } = await startWithAclFile(content);
  await client.call('ACL', 'SETUSER', 'app', `~${'k'.repeat(8192)}`);
  limitFileSize(server, 4096);

  expect(await client.send('ACL', 'SAVE')).toBe('-ERR There was an error trying to save the ACLs: file too large\r\n');
  expect(readFileSync(path, 'utf8')).toBe(content);
  expect(readdirSync(directory)).toEqual(['users.acl']);
});

test.each([
  [['CONFIG', 'SET', 'maxmemory', '1gb'], 0o644],
  [['CONFIG', 'SET', 'requirepass', 'new'], 0o600],
  [['CONFIG', 'SET', 'masterauth', 'new'], 0o600],
  [['ACL', 'SETUSER', 'app', '>new'], 0o600],
])('a configuration file of mode 644 becomes private only if it gains a password: %j', async (command, mode) => {
  const server = await startServer({ conf: 'masterauth old\n' });
  chmodSync(server.confPath, 0o644);
  const client = await server.connect();
  await client.call(...command);
  await client.call('CONFIG', 'REWRITE');

  expect(getMode(server.confPath)).toBe(mode);
});

test('an ACL file keeps its mode until it gains a password', async () => {
  const { path, client } = await startWithAclFile('user default on nopass ~* +@all\n');
  chmodSync(path, 0o664);
  await client.call('ACL', 'SAVE');
  expect(getMode(path)).toBe(0o664);

  await client.call('ACL', 'SETUSER', 'app', '>new');
  await client.call('ACL', 'SAVE');
  expect(getMode(path)).toBe(0o600);
});
