/** Runs a node as this process. */

import { rmSync, writeFileSync } from 'node:fs';
import { flushCompileCache } from 'node:module';
import { resolve } from 'node:path';
import { PORT, TLS_PORT } from '../execution/shared-settings.ts';
import { StartError } from '../platform/start-error.ts';
import { systemPlatform } from '../platform/system/platform.ts';
import { describeSystemError } from '../platform/system-error.ts';
import { ConfigError, loadConfig } from './config/load.ts';
import { createNode, type Node } from './create-node.ts';
import { PIDFILE } from './settings.ts';
import { tuneV8 } from './v8-tuning.ts';

/** `argv` is the command line after `slotkeep server`. */
export async function runServer(argv: string[]): Promise<void> {
  try {
    await start(argv);
  } catch (error) {
    if (!(error instanceof ConfigError || error instanceof StartError)) throw error;
    console.error(error.message);
    process.exit(1);
  }
}

async function start(argv: string[]): Promise<void> {
  const { config, notices, hasSecretFlag } = loadConfig(argv, process.env.SLOTKEEP_PASSWORD);
  // This overwrites the arguments, which every user of the host can read.
  if (hasSecretFlag) process.title = `slotkeep server ${config.get(PORT).value || config.get(TLS_PORT).value}`;
  const node = createNode(config, systemPlatform, notices);
  void node.stopped.then((exitCode) => process.exit(exitCode));
  await node.start();
  const { logger } = node.server;
  // The next start would reject a cache that was written under other V8 flags.
  flushCompileCache();
  tuneV8();
  writePidFile(node);

  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => node.signal(signal));
  // If the parent opened an IPC channel, as the launcher does, the node stops when the parent exits for any reason.
  process.on('disconnect', () => node.stop());
  if (systemPlatform.host.isOrphaned()) return void node.stop();
  logger.info(`Ready to accept connections on port ${config.get(PORT).value || config.get(TLS_PORT).value}`);
  process.send?.({ ready: true }, () => {});
}

function writePidFile({ server }: Node): void {
  const file = server.config.get(PIDFILE).value;
  if (file === '') return;
  const path = resolve(server.platform.workingDirectory, file);
  try {
    writeFileSync(path, `${process.pid}\n`);
    process.on('exit', () => rmSync(path, { force: true }));
  } catch (error) {
    server.logger.warn(`Cannot write the process id to ${path}: ${describeSystemError(error)}`);
  }
}
