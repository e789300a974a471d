/**
 * Extends the node of `slotkeep/testing`: it closes when its test ends, opens raw clients, and can run Valkey or Redis.
 */
import { afterEach, beforeAll, beforeEach } from 'vitest';
import { findReferenceProgram, type ReferenceServer } from '../../scripts/system/reference-programs.ts';
import { type NodeOptions, TestNode } from '../../scripts/testing/node.ts';
import { TestClient } from './client.ts';
import { type Scope, suiteScope, testScope } from './scope.ts';

export interface ServerOptions extends NodeOptions {
  /** Runs Valkey or Redis instead of Slotkeep. For test/interop only. */
  reference?: ReferenceServer;
}

export class TestServer extends TestNode<ServerOptions> {
  private readonly scope: Scope;
  private clients: TestClient[] = [];

  constructor(options: ServerOptions, scope = testScope) {
    super(options);
    this.scope = scope;
  }

  override start(scope = this.scope): Promise<this> {
    scope(() => {
      this.dropClients();
      return this.close();
    });
    return super.start();
  }

  async connect(): Promise<TestClient> {
    const client = await TestClient.connect({ host: this.host, port: this.port });
    this.clients.push(client);
    return client;
  }

  dropClients(): void {
    for (const client of this.clients.splice(0)) client.abandon();
  }

  protected override buildCommand(baseArgs: string[], args: string[]): string[] {
    const { reference } = this.options;
    if (reference === undefined) return super.buildCommand(baseArgs, args);
    return [findReferenceProgram(`${reference}-server`), ...baseArgs, '--bind', this.host, '--save', '', ...args];
  }

  protected override getReadyText(): string | undefined {
    return this.options.reference && 'Ready to accept connections';
  }
}

/** Starts a server for the current test. It is killed and its directory is removed when the test ends. */
export function startServer(options: ServerOptions = {}): Promise<TestServer> {
  return new TestServer(options).start();
}

/** Starts one server for a file or `describe` block. Each test gets an empty keyspace and a new `client`. */
export function useServer(options: ServerOptions = {}): TestServer & { client: TestClient } {
  const scope = suiteScope();
  const server = new TestServer(options) as TestServer & { client: TestClient };
  beforeAll(async () => void (await server.start(scope)));
  beforeEach(async () => {
    server.client = await server.connect();
    await server.client.send('FLUSHALL');
  });
  afterEach(({ task }) => {
    server.dropClients();
    if (task.result?.state === 'fail') console.error(`The end of the server's log:\n${server.log.slice(-2000)}`);
  });
  return server;
}
