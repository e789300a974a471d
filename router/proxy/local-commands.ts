/** The table of the commands that the proxy runs or rejects itself. It is resolved once, against the server's commands. */
import type { Args } from '../../node/protocol/args.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { type Catalog, type CommandInfo, Routing, type SubscriptionKind } from '../core/index.ts';
import { CLIENT_HANDLERS } from './client-command.ts';
import { runAuth, runHello, runQuit, runReset, runSelect } from './connection-commands.ts';
import type { LocalCommand } from './session.ts';
import {
  abortExec,
  canPipelineExec,
  runDiscard,
  runExec,
  runMulti,
  runUnwatch,
  runWatch,
} from './transaction-commands.ts';

const ALWAYS_ALLOWED = { isAllowedBeforeAuth: true, isAllowedWhileSubscribed: true, inMulti: 'run' } as const;

function defineSubscriptionCommand(action: 'subscribe' | 'unsubscribe', kind: SubscriptionKind): LocalCommand {
  return {
    run: ({ subscriptions }, args) => subscriptions[action](kind, subscriptions.readNames(args)),
    isAllowedWhileSubscribed: true,
  };
}

const LOCAL_COMMANDS: Record<string, LocalCommand> = {
  auth: { run: runAuth, isAllowedBeforeAuth: true },
  hello: { run: runHello, isAllowedBeforeAuth: true },
  quit: { run: runQuit, ...ALWAYS_ALLOWED },
  reset: { run: runReset, ...ALWAYS_ALLOWED },
  select: { run: runSelect },
  ping: {
    inMulti: 'queue',
    replyWhileSubscribed(args: Args) {
      const message = args.count > 1 ? args.getText(1) : '';
      return (writer) => {
        writer.array(2);
        writer.bulkText('pong');
        writer.bulkText(message);
      };
    },
  },

  multi: { run: runMulti, inMulti: 'run', canPipeline: () => true },
  exec: { run: runExec, inMulti: 'run', canPipeline: canPipelineExec, onArityError: abortExec },
  discard: { run: runDiscard, inMulti: 'run' },
  watch: { run: runWatch, inMulti: 'run' },
  unwatch: { run: runUnwatch, inMulti: 'queue' },

  subscribe: defineSubscriptionCommand('subscribe', 'channel'),
  psubscribe: defineSubscriptionCommand('subscribe', 'pattern'),
  ssubscribe: defineSubscriptionCommand('subscribe', 'shard'),
  unsubscribe: defineSubscriptionCommand('unsubscribe', 'channel'),
  punsubscribe: defineSubscriptionCommand('unsubscribe', 'pattern'),
  sunsubscribe: defineSubscriptionCommand('unsubscribe', 'shard'),

  ...Object.fromEntries(Object.entries(CLIENT_HANDLERS).map(([name, run]) => [name, { run }])),
};

/** Returns the error reply for a command that the proxy does not forward, according to its policy. */
function getRejectionMessage({ name, proxyAction, routing, isAdmin }: CommandInfo): string | undefined {
  if (proxyAction === 'report-cluster-disabled') return 'ERR This instance has cluster support disabled';
  const isNodeAdmin = isAdmin && (routing === Routing.SingleNode || routing === Routing.Unroutable);
  const isRejected = proxyAction ? proxyAction === 'reject' : isNodeAdmin || routing === Routing.Stateful;
  return isRejected ? `ERR '${name}' is not available through the router. Send it to a node.` : undefined;
}

export function resolveLocalCommands({ commands }: Catalog): Map<CommandInfo, LocalCommand> {
  const localCommands = new Map<CommandInfo, LocalCommand>();
  for (const command of commands.flatMap((container) => [container, ...container.subcommands])) {
    const message = getRejectionMessage(command);
    if (Object.hasOwn(LOCAL_COMMANDS, command.name)) localCommands.set(command, LOCAL_COMMANDS[command.name]);
    else if (message !== undefined) {
      localCommands.set(command, {
        run() {
          throw new ReplyError(message);
        },
      });
    }
  }
  return localCommands;
}
