import { expect, test } from 'vitest';
import { startServer } from '../../support/index.ts';

test('rules and rename-command accept commands that only Valkey or Redis has, but not a misspelled one', async () => {
  const rules = '+@all -module|load -@pathhash +vadd -json.set';
  const server = await startServer({ conf: `user app on nopass ~* ${rules}\nrename-command HOTKEYS ""\n` });
  const client = await server.connect();

  expect((await client.call<string[]>('ACL', 'LIST'))[0]).toContain(rules);
  expect(await client.send('ACL', 'DRYRUN', 'app', 'MODULE', 'LIST')).toBe('+OK\r\n');
  for (const rule of ['-flushal', '-module|laod', '-@dangerus']) {
    expect(await client.send('ACL', 'SETUSER', 'app', rule)).toContain('Unknown command or category');
  }
});
