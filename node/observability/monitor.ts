/** MONITOR. */

import type { Call, Observer } from '../execution/call.ts';
import type { Client } from '../execution/client.ts';
import { type Command, defineCommand } from '../execution/command.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { ReplyError } from '../protocol/errors.ts';
import { type ArgLimits, truncateArgs } from './truncate-args.ts';

const ARG_LIMITS: ArgLimits = { maxArgs: 65_536, maxArgBytes: 2 ** 20, maxTotalBytes: 2 ** 20 };
const ESCAPES: Record<string, string> = {
  '\\': '\\\\',
  '"': '\\"',
  '\n': '\\n',
  '\r': '\\r',
  '\t': '\\t',
  '\x07': '\\a',
  '\b': '\\b',
};

function quoteArg(arg: string): string {
  const escapeByte = (byte: string) => ESCAPES[byte] ?? `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;
  return `"${arg.replace(/[^ -~]|["\\]/g, escapeByte)}"`;
}

/** As in Valkey, a script is shown before its commands, and EXEC after them. */
function runsScript({ flags, categories }: Command): boolean {
  return flags.has('skip_monitor') && categories.includes('scripting');
}

class Monitors implements Observer {
  private readonly context: FeatureContext;
  private readonly clients = new Set<Client>();
  /** The running command is resuming, and was already shown when it blocked. */
  private isResuming = false;

  constructor(context: FeatureContext) {
    this.context = context;
  }

  add(client: Client): void {
    client.isMonitor = true;
    client.onReset(this.remove);
    this.clients.add(client);
    this.context.executor.addObserver(this);
  }

  beforeCommand(call: Call, command: Command): void {
    this.isResuming = this.context.blocking.isBlocked(call.client);
    if (runsScript(command)) this.broadcast(call, command);
  }

  afterCommand(call: Call, command: Command): void {
    if (!this.isResuming && !command.flags.has('admin') && !command.flags.has('skip_monitor'))
      this.broadcast(call, command);
  }

  private broadcast({ args, client, db, keyspace, isScripted }: Call, command: Command): void {
    const source = isScripted ? 'lua' : (client.connection?.address ?? 'primary');
    const quotedArgs = truncateArgs(command, args, ARG_LIMITS).map(quoteArg).join(' ');
    const line = `+${(keyspace.platform.clock.readWallMs() / 1000).toFixed(3)}000 [${db.index} ${source}] ${quotedArgs}\r\n`;
    for (const client of this.clients) client.getPushWriter().rawText(line);
  }

  private readonly remove = (client: Client): void => {
    client.isMonitor = false;
    this.clients.delete(client);
    if (this.clients.size === 0) this.context.executor.removeObserver(this);
  };
}

export function registerMonitor(context: FeatureContext): void {
  const monitors = new Monitors(context);
  context.commands.add('server', [
    defineCommand({
      name: 'MONITOR',
      summary: 'Streams every command that the node runs, except administrative ones, until RESET.',
      arity: 1,
      flags: ['admin', 'noscript', 'loading', 'stale'],
      run({ client, canSuspend, reply }) {
        if (!canSuspend) throw new ReplyError("ERR MONITOR isn't allowed for DENY BLOCKING client");
        monitors.add(client);
        reply.ok();
      },
    }),
  ]);
}
