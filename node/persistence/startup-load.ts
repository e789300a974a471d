/** Loads the data at startup, while commands get LOADING, and reports a failure as a StartError. */

import { AdmissionResult, type Guard, GuardRank } from '../execution/admission.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { StartError } from '../platform/start-error.ts';
import { ReplyError } from '../protocol/errors.ts';
import { CorruptFileError, describeFileError, FileError, formatCheckCommand, REPAIR_FLAG } from './file-error.ts';
import type { Persistence } from './persistence.ts';
import { buildLoadingInfo } from './report.ts';

const LOADING = new ReplyError('LOADING Redis is loading the dataset in memory');
const PROGRESS_INTERVAL_MS = 2000;

const loadingGuard: Guard = {
  rank: GuardRank.Loading,
  check(_, command) {
    if (!command.flags.has('loading')) throw LOADING;
    return AdmissionResult.Run;
  },
};

export async function loadAtStartup(context: FeatureContext, storage: Persistence): Promise<void> {
  const { executor, events, keyspace, logger } = context;
  const { clock, timers } = context.platform;
  const startedAtMs = clock.readMonotonicMs();
  const progressTimer = timers.setInterval(() => {
    if (storage.loading) logger.info(`Loading: ${buildLoadingInfo(storage.loading, clock).loading_loaded_perc}%`);
  }, PROGRESS_INTERVAL_MS);
  executor.addGuard(loadingGuard);
  try {
    await storage.open();
  } catch (error) {
    const directory = context.platform.workingDirectory;
    if (error instanceof CorruptFileError)
      throw new StartError(`${describeFileError(error, directory)}. ${describeRepair(directory)}`);
    if (error instanceof FileError) throw new StartError(describeFileError(error, directory));
    if (error instanceof Error && 'errno' in error) throw new StartError(`Cannot use ${directory}: ${error.message}`);
    throw error;
  } finally {
    progressTimer.cancel();
  }
  executor.removeGuard(loadingGuard);
  events.emit('resetStats');
  if (keyspace.keyCount === 0) return;
  logger.info(`Loaded ${keyspace.keyCount} keys in ${Math.round(clock.readMonotonicMs() - startedAtMs)} ms`);
}

function describeRepair(directory: string): string {
  const command = formatCheckCommand(directory);
  return (
    'No file was changed. If a replica or a backup has the data, restore it from there. Otherwise see what a repair ' +
    `would lose with "${command}", and repair with "${command} --${REPAIR_FLAG}".`
  );
}
