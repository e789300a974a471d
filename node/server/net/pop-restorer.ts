/**
 * Restores the elements of blocking pops whose connection closed before the reply was sent.
 *
 * The push is an ordinary write after the pop in the log, so no copy can have the push without the pop.
 */

import type { Permissions } from '../../execution/access.ts';
import { AdmissionResult } from '../../execution/admission.ts';
import { Client, type UnsentPop } from '../../execution/client.ts';
import type { Command } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { Args } from '../../protocol/args.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { buildRestoreCommand } from '../../protocol/pop-restore.ts';
import { type Reply, ReplyParser } from '../../protocol/reply-parser.ts';

const FIRST_RETRY_MS = 10;
const MAX_RETRY_MS = 500;
const REDIRECT_PATTERN = /^(MOVED|ASK) /;
/** The user who popped may lack the permission to push. */
const NODE_USER: Permissions = {
  name: '',
  isUnrestricted: true,
  findDenial: () => undefined,
  canReadAllKeys: () => true,
};

export class PopRestorer {
  private readonly context: FeatureContext;
  private readonly isReplica: () => boolean;

  constructor(context: FeatureContext, isReplica: () => boolean) {
    this.isReplica = isReplica;
    this.context = context;
  }

  /** `pops` are those of one connection, oldest first. May be called during a command. */
  restore(pops: UnsentPop[]): void {
    queueMicrotask(() => this.restoreAll(pops, FIRST_RETRY_MS));
  }

  private restoreAll(pops: UnsentPop[], retryMs: number): void {
    const { executor } = this.context;
    executor.runOrDefer(() => {
      // After a demotion it is not known whether the new primary has the pop.
      if (this.isReplica()) return;
      executor.refreshTime();
      while (pops.length > 0 && executor.runUnit(() => this.tryRestore(pops[pops.length - 1]))) pops.pop();
      if (pops.length > 0)
        this.context.platform.timers.setTimeout(
          () => this.restoreAll(pops, Math.min(2 * retryMs, MAX_RETRY_MS)),
          retryMs,
        );
    });
  }

  /** Returns false if the node does not currently accept writes to the key. */
  private tryRestore({ push, reply, dbIndex, expiresAtMs }: UnsentPop): boolean {
    const { executor, keyspace, logger, stats } = this.context;
    const args = buildRestoreCommand(push, new ReplyParser().decode(reply, 0, reply.length, 'latin1') as Reply[]);
    const client = new Client(keyspace, stats);
    const { call } = client;
    client.db = keyspace.databases[dbIndex];
    client.setUser(NODE_USER);
    try {
      // Admitted as a pop, which `maxmemory` does not reject.
      if (executor.admit(call, this.prepareCommand(client, ['LPOP', args[1]])) === AdmissionResult.Postpone)
        return false;
      const isKeyMissing = client.db.peek(call.args, 1) === undefined;
      const failure = executor.execute(call, this.prepareCommand(client, args));
      if (failure === undefined && isKeyMissing && expiresAtMs !== undefined) {
        executor.execute(call, this.prepareCommand(client, ['PEXPIREAT', args[1], String(expiresAtMs)]));
      }
      return true;
    } catch (error) {
      if (!(error instanceof ReplyError)) throw error;
      if (!REDIRECT_PATTERN.test(error.message)) return false;
      logger.warn(`Cannot restore the elements popped for a disconnected client: ${error.message}`);
      return true;
    } finally {
      client.onClose();
      client.reply.clear();
    }
  }

  private prepareCommand({ call }: Client, args: string[]): Command {
    call.args = Args.from(args);
    return this.context.commands.original.find(call.args) as Command;
  }
}
