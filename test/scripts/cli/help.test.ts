import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';

const SUBCOMMANDS = 'up down server router check status top add-node remove-node rebalance failover bench chaos'.split(
  ' ',
);

test('--help lists the subcommands', async () => {
  const { stdout } = await runCli(['--help']);
  expect(/Commands:(.*)Options:/s.exec(stdout)?.[1].match(/(?<=^ {2}slotkeep )\S+/gm)).toEqual(SUBCOMMANDS);
});

test.each(SUBCOMMANDS)('%s --help shows an example', async (name) => {
  const { code, stdout } = await runCli([name, '--help']);
  expect(code).toBe(0);
  expect(stdout).toMatch(new RegExp(`Examples:\\n +slotkeep ${name}`));
});

test.each([
  [[], 'Name a command'],
  [['dwon'], 'Did you mean down?'],
  [['up', '--detatch'], 'Unknown argument: detatch'],
  [['up', '--file'], 'Not enough arguments following: file'],
  [['rebalance', '--dry-run=maybe'], '--dry-run takes yes or no, not "maybe"'],
  [['status', '--tls='], '--tls takes yes or no, not ""'],
  [['add-node'], 'Not enough non-option arguments'],
  [['status', 'nowhere'], '"nowhere" is not host:port'],
  [['status', '127.0.0.1:1', '--password-file', 'missing'], '--password-file missing'],
  [['bench', 'speed'], 'Given: "speed"'],
  [['bench', '--servers', 'valkey,memcached'], 'Given: "memcached"'],
  [['bench', '--rounds', 'many'], '--rounds'],
  [['bench', '--scale', '0'], '--scale'],
])('%j is rejected with a one-line error', async (args, text) => {
  const { code, stderr } = await runCli(args);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^slotkeep: .*\n$/);
  expect(stderr).toContain(text);
});
