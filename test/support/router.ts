/** Starts a router process for a test. */
import { LOOPBACK } from '../../scripts/system/ports.ts';
import { type RunningCommand, startCli } from './cli.ts';
import { TestClient } from './client.ts';
import { reservePort, testScope } from './scope.ts';

export interface TestRouter {
  host: string;
  port: number;
  command: RunningCommand;
  connect(): Promise<TestClient>;
}

export async function startRouter(seed: { port: number }, flags: string[] = [], password = ''): Promise<TestRouter> {
  const endpoint = { host: LOOPBACK, port: await reservePort() };
  const args = ['router', '--port', String(endpoint.port), '--seed', `${LOOPBACK}:${seed.port}`, ...flags];
  const command = startCli(args, undefined, { SLOTKEEP_PASSWORD: password });
  await command.waitForOutput('listening');
  const connect = async () => {
    const client = await TestClient.connect(endpoint);
    testScope(() => client.abandon());
    return client;
  };
  return { ...endpoint, command, connect };
}
