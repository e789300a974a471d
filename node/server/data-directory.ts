/** Gives a node exclusive use of its data directory. */
import { resolve } from 'node:path';
import type { Config } from '../execution/settings/config.ts';
import { CLUSTER_ENABLED } from '../execution/shared-settings.ts';
import { APPENDONLY, SAVE } from '../persistence/settings.ts';
import type { DirectoryLock, Disk } from '../platform/disk.ts';
import type { ScopedPlatform } from '../platform/scoped-platform.ts';
import { StartError } from '../platform/start-error.ts';
import { describeSystemError } from '../platform/system-error.ts';
import { DIR } from './settings.ts';

export class DirectoryInUseError extends StartError {}

/** Makes `dir` the working directory of `platform` and locks it, now and whenever CONFIG SET changes it. */
export async function useDataDirectory(config: Config, platform: ScopedPlatform): Promise<void> {
  const { disk, workingDirectory: startDirectory } = platform;
  const setting = config.get(DIR);
  const getConfiguredPath = () => resolve(startDirectory, setting.value);
  platform.workingDirectory = await prepareDirectory(disk, getConfiguredPath());
  let lock = needsLock(config) ? await lockDataDirectory(disk, platform.workingDirectory) : undefined;
  setting.onChangeAsync(async () => {
    if ((await disk.resolveRealPath(getConfiguredPath()).catch(() => {})) === platform.workingDirectory) return;
    if (config.get(CLUSTER_ENABLED).value || config.get(APPENDONLY).value) {
      throw new Error('the append-only file or the cluster state would be left behind; restart with another dir');
    }
    const directory = await prepareDirectory(disk, getConfiguredPath());
    const previousLock = lock;
    lock = await lockDataDirectory(disk, directory);
    platform.workingDirectory = directory;
    previousLock?.release();
  });
}

/** Several nodes that store nothing may be started from one directory. */
function needsLock(config: Config): boolean {
  const storesData =
    config.get(CLUSTER_ENABLED).value || config.get(APPENDONLY).value || config.get(SAVE).value.length > 0;
  return storesData || config.get(DIR).value !== '.';
}

/** Creates `directory` if it is missing, and resolves to its real path. */
async function prepareDirectory(disk: Disk, directory: string): Promise<string> {
  try {
    await disk.makeDirectory(directory);
    return (await disk.resolveRealPath(directory)) ?? directory;
  } catch (error) {
    const cause = describeSystemError(error);
    throw new StartError(`Cannot use ${directory} as the data directory: ${cause}. Pass another --dir.`);
  }
}

/** Rejects with a DirectoryInUseError if another node holds the lock, and with a StartError for any other failure. */
export async function lockDataDirectory(disk: Disk, directory: string): Promise<DirectoryLock> {
  try {
    return await disk.lockDirectory(directory);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code !== 'EAGAIN') throw new StartError(`Cannot lock the data directory ${directory}: ${message}`);
    throw new DirectoryInUseError(
      `The data directory ${directory} is in use by another node. Stop it or pass another --dir.`,
    );
  }
}
