/** Rejects writes while the disk is full or snapshots fail. */

import { AdmissionResult, type Guard, GuardRank } from '../execution/admission.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import type { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import { getTransaction } from '../transactions/transaction.ts';
import type { Persistence } from './persistence.ts';
import { SAVE, STOP_WRITES_ON_BGSAVE_ERROR } from './settings.ts';

const DISK_FULL = new ReplyError('MISCONF Errors writing to the AOF file: No space left on device');
const SAVE_FAILING = new ReplyError(
  'MISCONF Writes are refused because the last snapshot could not be saved (stop-writes-on-bgsave-error). ' +
    'The server log has the cause.',
);
/** No execution unit is larger, so with this much usable space the guard need not be installed. */
const MAX_UNIT_BYTES = 2 ** 31;
/** How long a reply waits for a write that has run but found no disk space. */
const DISK_FULL_TIMEOUT_MS = 2000;

function getRequestBytes(args: Args): number {
  return args.rawSize || args.getStart(args.count - 1) + args.getSize(args.count - 1) - args.getStart(0);
}

export function installDiskGuard({ config, executor, logger }: FeatureContext, storage: Persistence): void {
  let writeError: ReplyError | undefined;
  let isInstalled = false;
  const guard: Guard = {
    rank: GuardRank.Disk,
    check({ args, client }, command) {
      // Such a read would wait for the writes that have found no space.
      if (command.readsAllKeys && storage.hasStuckWrites) throw DISK_FULL;
      if (!command.isWrite) return AdmissionResult.Run;
      if (writeError !== undefined) throw writeError;
      const sizeBytes = Math.max(getRequestBytes(args), getTransaction(client)?.queue.sizeBytes ?? 0);
      if (!storage.admitWrite(sizeBytes)) throw DISK_FULL;
      return AdmissionResult.Run;
    },
  };
  const updateGuard = (): void => {
    const previousError = writeError;
    writeError = storage.isDiskFull ? DISK_FULL : storage.isSaveFailing ? SAVE_FAILING : undefined;
    if (isInstalled !== (writeError !== undefined || storage.usableBytes < MAX_UNIT_BYTES)) {
      isInstalled = !isInstalled;
      if (isInstalled) executor.addGuard(guard);
      else executor.removeGuard(guard);
    }
    if (writeError === previousError) return;
    const cause = writeError === DISK_FULL ? 'the disk is full' : 'snapshots fail';
    logger.warn(writeError === undefined ? 'Accepting writes again' : `Rejecting writes, because ${cause}`);
  };
  storage.events.on('synced', updateGuard).on('change', updateGuard);
  config.get(SAVE).watch(updateGuard);
  config.get(STOP_WRITES_ON_BGSAVE_ERROR).watch(updateGuard);
}

/**
 * A write that has run takes effect if space becomes available, and is lost if the node stops first, so neither its
 * reply nor an error would be correct. A closed connection tells the client that the outcome is unknown.
 */
export function closeStuckConnections({ clients, platform, logger }: FeatureContext, storage: Persistence): void {
  const { clock } = platform;
  const sinceMs = storage.aof.writer?.outOfSpaceSinceMs;
  if (sinceMs === undefined || clock.readMonotonicMs() - sinceMs < DISK_FULL_TIMEOUT_MS) return;
  const { safeOffset } = storage;
  const stalledConnections = [...clients]
    .flatMap(({ connection }) => connection ?? [])
    .filter(({ awaitedOffset }) => awaitedOffset > safeOffset && Number.isFinite(awaitedOffset));
  for (const connection of stalledConnections) connection.destroy();
  if (stalledConnections.length > 0)
    logger.warn(`Closed ${stalledConnections.length} connections whose replies waited for disk space`);
}
