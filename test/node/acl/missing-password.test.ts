/** A node never starts without a password that its operator intended to set. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { REQUIREPASS } from '../../../node/acl/settings.ts';
import { loadConfig } from '../../../node/server/config/load.ts';
import { LOOPBACK } from '../../../scripts/system/ports.ts';
import { createProject } from '../../scripts/launcher/project.ts';
import { runCli, startCli } from '../../support/cli.ts';
import { createTestDir, reservePort, startServer, TestClient, waitUntil } from '../../support/index.ts';
import { writeConf } from '../server/config/write-conf.ts';

const NOAUTH = '-NOAUTH Authentication required.\r\n';
/** The second address is reserved for documentation, so no interface has it and the node skips it. */
const UNPROTECTED = ['--protected-mode', 'no', '--bind', LOOPBACK, '-192.0.2.1'];

function writeAclFile(content: string): string {
  const path = join(createTestDir(), 'users.acl');
  writeFileSync(path, content);
  return path;
}

test('SLOTKEEP_PASSWORD sets the password of a node, and CONFIG REWRITE does not write it to the file', async () => {
  const port = await reservePort();
  const path = writeConf(`port ${port}\ndir DIR\n`);
  await startCli(['server', path], undefined, { SLOTKEEP_PASSWORD: 'from-environment' }).waitForOutput('Ready');
  const client = await TestClient.connect({ host: LOOPBACK, port });
  onTestFinished(() => client.abandon());

  expect(await client.send('SET', 'key', 'value')).toBe(NOAUTH);
  await client.call('AUTH', 'from-environment');
  await client.call('CONFIG', 'REWRITE');
  expect(readFileSync(path, 'utf8')).not.toContain('from-environment');
});

test('requirepass overrides SLOTKEEP_PASSWORD unless it is empty, and an empty password is reported', () => {
  expect(loadConfig(['--requirepass', 'flag'], 'variable').config.get(REQUIREPASS).value).toBe('flag');
  expect(loadConfig(['--requirepass', ''], 'variable').config.get(REQUIREPASS).value).toBe('variable');
  expect(() => loadConfig([], '')).toThrow(
    expect.objectContaining({ code: 'missing-password', message: expect.stringMatching(/^SLOTKEEP_PASSWORD: /) }),
  );
  expect(loadConfig(['--requirepass', '']).notices).toEqual([expect.stringContaining('requirepass')]);
});

test('slotkeep up rejects SLOTKEEP_PASSWORD if the cluster would have no password', async () => {
  const { dir } = await createProject('shards: 1\nreplicas: 0');
  const { code, stderr } = await runCli(['up', '--detach'], dir, { SLOTKEEP_PASSWORD: 'abc' });
  expect(stderr).toContain('Add "password: { env: SLOTKEEP_PASSWORD }" to cluster.yml');
  expect(code).toBe(1);
});

test('a node of slotkeep/testing does not inherit SLOTKEEP_PASSWORD', async () => {
  vi.stubEnv('SLOTKEEP_PASSWORD', 'for-another-server');
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await (await (await startServer()).connect()).send('PING')).toBe('+PONG\r\n');
});

test.each(['', '# Comments only.\n'])('the ACL file %j starts a node only with requirepass', async (content) => {
  const args = ['--aclfile', writeAclFile(content)];
  await expect(startServer({ args })).rejects.toThrow(/users.acl: .*requirepass/);
  const server = await startServer({ args: [...args, '--requirepass', 'abc'] });
  expect(await (await server.connect()).send('PING')).toBe(NOAUTH);
});

test('ACL LOAD of an emptied file changes nothing', async () => {
  const path = writeAclFile('user default on >abc ~* +@all\n');
  const server = await startServer({ args: ['--aclfile', path] });
  const client = await server.connect();
  await client.call('AUTH', 'abc');
  writeFileSync(path, '');

  expect(await client.send('ACL', 'LOAD')).toMatch(/^-ERR .*users.acl: .*requirepass/);
  expect(await (await server.connect()).send('PING')).toBe(NOAUTH);
});

test('an ACL file that leaves the default user without a password causes a warning', async () => {
  const server = await startServer({ args: ['--aclfile', writeAclFile('user app on >abc ~* +@all\n')] });
  await waitUntil(() => server.log.includes('Ready'), { description: 'the log' });
  expect(server.log).toContain('user default on nopass');
});

test.each([
  [
    'its ACL file omits the default user',
    /users.acl: .*protected-mode no/,
    () => ['--aclfile', writeAclFile('user app on >abc ~* +@all\n')],
  ],
  ['--requirepass is empty', /--requirepass: .*protected-mode no/, () => ['--requirepass', '']],
])('a node that other hosts could use does not start if %s', async (_, pattern, createArgs) => {
  await expect(startServer({ args: [...createArgs(), ...UNPROTECTED] })).rejects.toThrow(pattern);
  const loopbackOnly = await startServer({ args: [...createArgs(), '--protected-mode', 'no'] });
  expect(await (await loopbackOnly.connect()).send('PING')).toBe('+PONG\r\n');
});

test('an explicit nopass default user is allowed for other hosts', async () => {
  const path = writeAclFile('user default on nopass ~* +@all\n');
  const server = await startServer({ args: ['--aclfile', path, '--requirepass', '', ...UNPROTECTED] });
  expect(await (await server.connect()).send('PING')).toBe('+PONG\r\n');
});
