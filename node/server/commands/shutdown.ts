/** SHUTDOWN, the stop signals, and the final snapshot. */
import { defineCommand } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { CLUSTER_ENABLED } from '../../execution/shared-settings.ts';
import type { Persistence } from '../../persistence/persistence.ts';
import { SAVE } from '../../persistence/settings.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { SHUTDOWN_TIMEOUT } from '../../replication/settings.ts';
import { BUSY_WITH_SCRIPT } from '../../scripting/busy.ts';
import { SHUTDOWN_ON_SIGINT, SHUTDOWN_ON_SIGTERM, SHUTDOWN_OPTIONS, type ShutdownOption } from '../settings.ts';

const SHUTDOWN_FAILED = new ReplyError('ERR Errors trying to SHUTDOWN. Check logs.');
const SCRIPT_POLL_MS = 50;
const SIGNAL_SETTINGS = { SIGINT: SHUTDOWN_ON_SIGINT, SIGTERM: SHUTDOWN_ON_SIGTERM };

/** `ownsSlots` returns true if the node is a cluster primary with slots. */
export function registerShutdown(context: FeatureContext, storage: Persistence, ownsSlots: () => boolean): void {
  const { config, lifecycle, logger, pauses } = context;
  const { clock, timers } = context.platform;
  const shouldSave = (options: readonly ShutdownOption[]): boolean =>
    options.includes('save') || (!options.includes('nosave') && config.get(SAVE).value.length > 0);
  /** Returns true if the stop must save a snapshot. SHUTDOWN or a signal replaces this function. */
  let savesAtStop = (): boolean => shouldSave([]);
  let isStopRequested = false;

  /** Returns true, and logs the reason, if SAFE forbids the stop. */
  function isUnsafeToStop(options: readonly ShutdownOption[]): boolean {
    if (!options.includes('safe') || options.includes('force') || !ownsSlots()) return false;
    logger.warn('Not stopping: SAFE is set, and this node is a primary with slots. Fail over first, or add FORCE');
    return true;
  }

  context.events.on('signal', (signal) => {
    const options = config.get(SIGNAL_SETTINGS[signal]).value;
    if (isStopRequested || isUnsafeToStop(options)) return;
    isStopRequested = true;
    logger.info(`Stopping, because of ${signal}`);
    lifecycle.isShutdownNow ||= options.includes('now');
    savesAtStop = () => shouldSave(options);
    void lifecycle.stop();
  });

  lifecycle.onStop(async () => {
    // A partially loaded dataset must not replace the files.
    if (storage.loading !== undefined) return;
    pauses.begin('shutdown_in_progress', 'write');
    if (await Promise.race([storage.close(savesAtStop()), waitUntilScriptCanBeAbandoned()])) return;
    logger.error('The writes since the last snapshot are lost');
    lifecycle.exitCode = 1;
  });

  /**
   * A running script delays every snapshot, possibly forever. This resolves once the node can stop without that script
   * and lose no acknowledged write. If only a snapshot can keep those writes, the script is killed instead, unless it
   * has written.
   */
  async function waitUntilScriptCanBeAbandoned(): Promise<true> {
    const { executor, keyspace } = context;
    const deadlineMs = clock.readMonotonicMs() + config.get(SHUTDOWN_TIMEOUT).value * 1000;
    const hasTimedOut = () => executor.isDeferring && clock.readMonotonicMs() >= deadlineMs;
    const mayAbandon = () => !savesAtStop() || (storage.isLogging && hasTimedOut());
    if (executor.isDeferring && !mayAbandon())
      logger.warn('The stop waits for a script. SHUTDOWN NOSAVE ends it at once');
    for (;;) {
      await timers.sleep(SCRIPT_POLL_MS);
      if (executor.isDeferring && mayAbandon()) break;
      if (keyspace.unit.isAbortRequested || !hasTimedOut() || storage.isLogging) continue;
      logger.warn(
        'shutdown-timeout has expired. The script is killed unless it has written; then the stop keeps waiting',
      );
      keyspace.unit.isAbortRequested = true;
    }
    logger.warn('Stopping while a script is running. All of its writes are discarded');
    await storage.flush();
    return true;
  }

  /** Saves before stopping, so that after a failed save the node can reply with an error and keep running. */
  async function shutDown(savesSnapshot: boolean, options: readonly ShutdownOption[]): Promise<void> {
    const pause = pauses.begin('shutdown_in_progress', 'write');
    const isSaved = savesSnapshot && (await storage.save());
    if (savesSnapshot && !isSaved && !options.includes('force')) {
      pause.end();
      throw SHUTDOWN_FAILED;
    }
    isStopRequested = true;
    lifecycle.isShutdownNow ||= options.includes('now');
    savesAtStop = () => isSaved && storage.unsavedChanges > 0;
    // Lets the pending replies be sent first.
    if (!storage.isDiskFull) await storage.flush();
    await timers.yieldToEventLoop();
    await lifecycle.stop();
  }

  context.commands.add('server', [
    defineCommand({
      name: 'SHUTDOWN',
      summary:
        'Stops the node, after a snapshot if there are `save` rules. If that fails, only FORCE stops it. SAFE fails on a primary with slots.',
      syntax: '[NOSAVE | SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]',
      arity: -1,
      flags: ['admin', 'noscript', 'loading', 'stale', 'no_multi', 'allow_busy'],
      run({ args, client }) {
        const keywords = new Set<string>();
        for (let i = 1; i < args.count; i++) keywords.add(args.getKeyword(i).toLowerCase());
        const isAbort = keywords.delete('abort');
        const options = SHUTDOWN_OPTIONS.filter((option) => keywords.has(option));
        if (
          options.length < keywords.size ||
          (keywords.has('save') && keywords.has('nosave')) ||
          (isAbort && keywords.size > 0)
        ) {
          throw SYNTAX_ERROR;
        }
        // In a cluster, a primary fails over with or without this option.
        if (keywords.has('failover') && !config.get(CLUSTER_ENABLED).value) {
          throw new ReplyError('ERR SHUTDOWN FAILOVER is only supported in cluster mode.');
        }
        if (context.executor.isDeferring && !keywords.has('nosave')) throw BUSY_WITH_SCRIPT;
        if (isAbort) throw new ReplyError('ERR No shutdown in progress.');
        if (isUnsafeToStop(options)) throw SHUTDOWN_FAILED;
        logger.info(`Stopping, because ${client.connection?.address} sent SHUTDOWN`);
        // On success there is no reply: the connection closes.
        client.waitFor(shutDown(shouldSave(options) && storage.loading === undefined, options), () => {});
        client.connection?.flushSoon();
      },
    }),
  ]);
}
