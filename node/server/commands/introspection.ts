/** The commands that describe the server: COMMAND, TIME, LOLWUT and MODULE. */
import { defineCommand } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { VERSION } from '../../execution/identity.ts';
import { createCommandCommand } from './command.ts';

const time = defineCommand({
  name: 'TIME',
  summary: "Replies with the node's clock as Unix seconds and microseconds, in steps of a millisecond.",
  arity: 1,
  flags: ['loading', 'stale', 'fast'],
  tips: ['nondeterministic_output'],
  run({ keyspace, reply }) {
    const nowMs = keyspace.unit.isBusy ? keyspace.clock.readMs() : keyspace.unit.nowMs;
    reply.array(2);
    reply.bulkInteger(Math.floor(nowMs / 1000));
    reply.bulkInteger((nowMs % 1000) * 1000);
  },
});

const lolwut = defineCommand({
  name: 'LOLWUT',
  summary: 'Replies with the version of Slotkeep.',
  syntax: '[VERSION version]',
  arity: -1,
  flags: ['readonly', 'fast'],
  run({ args, reply }) {
    if (args.count > 2 && args.is(1, 'VERSION')) args.getInt(2);
    reply.verbatim(`Slotkeep ver. ${VERSION}\n`);
  },
});

const moduleCommand = defineCommand({
  name: 'MODULE',
  summary: 'Reports on modules.',
  arity: -2,
  subcommands: [
    {
      name: 'LIST',
      summary: 'Replies with an empty list: Slotkeep loads no modules.',
      arity: 2,
      flags: ['admin', 'noscript'],
      tips: ['nondeterministic_output_order'],
      run: ({ reply }) => reply.array(0),
    },
  ],
});

export function registerIntrospection(context: FeatureContext): void {
  const { commands } = context;
  commands.add('server', [createCommandCommand(commands), time, lolwut, moduleCommand]);
}
