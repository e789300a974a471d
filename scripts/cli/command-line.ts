/** Parses the command line and runs a subcommand. Each subcommand imports its implementation lazily. */
import { readFileSync } from 'node:fs';
import yargs, { type CommandModule } from 'yargs';
import { PACKAGE_JSON } from '../system/paths.ts';
import { escapeControlCharacters } from '../terminal/escape.ts';
import { UserError } from '../terminal/user-error.ts';
import { normalizeBooleanFlags } from './boolean-flags.ts';
import { addNode, failover, rebalance, removeNode, status } from './subcommands/admin.ts';
import { bench } from './subcommands/bench.ts';
import { chaos } from './subcommands/chaos.ts';
import { check } from './subcommands/check.ts';
import { down } from './subcommands/down.ts';
import { router } from './subcommands/router.ts';
import { server } from './subcommands/server.ts';
import { top } from './subcommands/top.ts';
import { up } from './subcommands/up.ts';

const SUBCOMMANDS = [
  ...[up, down, server, router, check, status, top],
  ...[addNode, removeNode, rebalance, failover, bench, chaos],
] as CommandModule[];

export async function runCommandLine(rawArgs: string[]): Promise<void> {
  const { args, error: booleanError } = normalizeBooleanFlags(rawArgs, SUBCOMMANDS);
  const parser = yargs(args)
    .scriptName('slotkeep')
    .usage('$0 <command>\n\nA Redis-compatible data store and cluster.')
    .command(SUBCOMMANDS)
    .check(() => booleanError ?? true)
    .example('$0 up', 'Start a cluster of six nodes on this machine')
    .demandCommand(1, 'Name a command')
    .recommendCommands()
    .strict()
    .version(JSON.parse(readFileSync(PACKAGE_JSON, 'utf8')).version)
    .alias({ help: 'h', version: 'v' })
    .wrap(Math.min(110, process.stdout.columns ?? 110))
    .fail((message, error) => {
      throw error instanceof Error && error.name !== 'YError'
        ? error
        : new UserError(`${message.replace(/\s+/g, ' ')} (see slotkeep --help)`);
    });
  try {
    await parser.parseAsync();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    console.error(`slotkeep: ${escapeControlCharacters(error.message)}`);
    process.exitCode ||= 1;
  }
}
