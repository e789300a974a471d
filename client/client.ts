/** The client class: the typed command methods, and the operations that need several commands. */
import { sleep } from '../node/protocol/real-timers.ts';
import { type BackendKind, encodeCommand } from '../router/core/index.ts';
import { Call, type CallContext, type ReplyDecoder, type WatchScope } from './call.ts';
import { type Key, type OneOrMore, toArray, type Value } from './commands/define.ts';
import { addMethods, COMMANDS, type Commands, type ParamsOf, type ResultOf } from './commands/index.ts';
import { ok } from './commands/replies.ts';
import { createArgumentError, SlotkeepError, toSlotkeepError } from './errors.ts';
import {
  CALL_VALIDATORS,
  type CallOptions,
  type ClientOptions,
  createIntegerValidator,
  resolveSettings,
  validateOptions,
} from './options.ts';
import { buildScriptArgs, type Script } from './script.ts';
import { Session } from './session.ts';
import { type SubscribeOptions, type Subscription, Subscriptions } from './subscription.ts';
import { withTimeout } from './timeout.ts';
import { type Transaction, TransactionBuilder } from './transaction.ts';

type Methods<S, N> = { [Name in keyof Commands]: (...params: ParamsOf<Name>) => Promise<ResultOf<Name, S, N>> };

/** `S` is the type of keys and values in replies, and `N` that of 64-bit integers. */
export interface Client<S = string, N = number> extends Methods<S, N>, BaseClient<S, N> {}

/** Selects a reply type from a boolean option of `with`: `On` if true, `Off` if false, and otherwise `Before`. */
type SelectType<Options, Name, On, Off, Before> = Name extends keyof Options
  ? Options[Name] extends infer Value
    ? Value extends true
      ? On
      : Value extends false
        ? Off
        : Before
    : never
  : Before;
type Items<Name extends 'scan' | 'hscan' | 'sscan' | 'zscan', S, N> = AsyncGenerator<
  ResultOf<Name, S, N> extends { items: (infer Item)[] } ? Item : never,
  void
>;
type ScanOptions = ParamsOf<'sscan'>[2];

const DEFAULT_WATCH_ATTEMPTS = 50;
const MAX_WATCH_BACKOFF_MS = 100;

export class BaseClient<S, N> {
  private readonly session: Session;
  private readonly subscriptions: Subscriptions;
  private readonly context: CallContext;

  static {
    addMethods(
      BaseClient.prototype,
      (command) =>
        function (...params) {
          return this.send(command, command.buildArgs, params);
        },
    );
  }

  constructor(session: Session, subscriptions: Subscriptions, context: CallContext) {
    this.session = session;
    this.subscriptions = subscriptions;
    this.context = context;
  }

  /** Resolves to the kind of server once commands can be sent. Commands need not wait for it. */
  async connect(): Promise<BackendKind> {
    await this.send(COMMANDS.ping, COMMANDS.ping.buildArgs, []).catch((error: SlotkeepError) => {
      // An error reply, such as NOPERM, still shows that the client is connected.
      if (error.code !== 'REPLY') throw error;
    });
    return (await this.session.connect()).backend.kind;
  }

  /** Returns a client on the same connections, with different options. It is cheap enough to create for one command. */
  with<const Options extends CallOptions>(
    options: Options,
  ): Client<SelectType<Options, 'buffers', Buffer, string, S>, SelectType<Options, 'bigints', bigint, number, N>> {
    return this.deriveClient(validateOptions<CallOptions>(options, CALL_VALIDATORS));
  }

  run<Result>(script: Script<Result>, keys?: readonly Key[], args?: readonly Value[]): Promise<Result> {
    // The router caches the source of each EVAL, and loads it on a node before the first EVALSHA there.
    const isCached = this.session.router?.backend.scripts.get(script.sha) !== undefined;
    return this.send(script, buildScriptArgs, [script, isCached, keys, args]) as Promise<Result>;
  }

  multi(): Transaction<[], S, N> {
    return new TransactionBuilder(this.session, this.context) as unknown as Transaction<[], S, N>;
  }

  /**
   * Watches `keys`, and calls `callback` with a client whose next transaction runs only if none of them has changed.
   * After a conflict, `callback` is called again, up to `attempts` times in total.
   */
  async watch<Result>(
    keys: OneOrMore<Key>,
    callback: (watchClient: Client<S, N>) => Promise<Result>,
    options: { attempts?: number } = {},
  ): Promise<Result> {
    const { attempts = DEFAULT_WATCH_ATTEMPTS } = validateOptions(options, { attempts: createIntegerValidator(1) });
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.watchOnce(toArray(keys), callback);
      } catch (error) {
        if (!(error instanceof SlotkeepError) || error.code !== 'WATCH_CONFLICT' || attempt === attempts) throw error;
      }
      await sleep(Math.random() * Math.min(2 ** attempt, MAX_WATCH_BACKOFF_MS));
    }
  }

  /** Iterates over the keys of every shard. As with SCAN, a key may be returned more than once. */
  scanIterator(options?: ParamsOf<'scan'>[1]): Items<'scan', S, N> {
    return this.iteratePages(COMMANDS.scan, (cursor) => COMMANDS.scan.buildArgs(cursor, options));
  }

  hscanIterator(key: Key, options?: ScanOptions): Items<'hscan', S, N> {
    return this.iteratePages(COMMANDS.hscan, (cursor) => COMMANDS.hscan.buildArgs(key, cursor, options));
  }

  sscanIterator(key: Key, options?: ScanOptions): Items<'sscan', S, N> {
    return this.iteratePages(COMMANDS.sscan, (cursor) => COMMANDS.sscan.buildArgs(key, cursor, options));
  }

  zscanIterator(key: Key, options?: ScanOptions): Items<'zscan', S, N> {
    return this.iteratePages(COMMANDS.zscan, (cursor) => COMMANDS.zscan.buildArgs(key, cursor, options));
  }

  /** Resolves once the subscription is active. */
  subscribe(channels: OneOrMore<Key>, options?: SubscribeOptions): Promise<Subscription<S>> {
    return this.subscriptions.open(this.context, 'channel', channels, options);
  }

  psubscribe(patterns: OneOrMore<Key>, options?: SubscribeOptions): Promise<Subscription<S>> {
    return this.subscriptions.open(this.context, 'pattern', patterns, options);
  }

  ssubscribe(channels: OneOrMore<Key>, options?: SubscribeOptions): Promise<Subscription<S>> {
    return this.subscriptions.open(this.context, 'shard', channels, options);
  }

  /** Ends subscriptions and blocking commands, waits for the other replies, and disconnects. */
  close(): Promise<void> {
    return this.session.close();
  }

  /** Disconnects immediately. Pending commands reject, and may have run. */
  destroy(): void {
    this.session.destroy();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private send<Params extends unknown[]>(
    decoder: ReplyDecoder,
    buildArgs: (...params: Params) => Value[],
    params: Params,
  ): Promise<unknown> {
    const call = new Call(this.session, this.context, decoder);
    try {
      this.session.send(call, encodeCommand(buildArgs(...params)));
    } catch (error) {
      call.reject(toSlotkeepError(error, 'INVALID_ARGUMENT'));
    }
    return call.promise;
  }

  private deriveClient<S2, N2>(changes: Partial<CallContext>): Client<S2, N2> {
    return new BaseClient(this.session, this.subscriptions, { ...this.context, ...changes }) as Client<S2, N2>;
  }

  private async watchOnce<Result>(
    keys: Key[],
    callback: (watchClient: Client<S, N>) => Promise<Result>,
  ): Promise<Result> {
    const { session } = this;
    const sharedRouter = await withTimeout(this.context, session.connect());
    const watchScope: WatchScope = { router: sharedRouter.acquireDedicated(), refCount: 1, hasEnded: false };
    const watchClient = this.deriveClient<S, N>({ watchScope, readFromReplicas: false });
    try {
      const call = new Call(session, watchClient.context, { read: ok });
      session.sendWith(call, 0, (router) => router.watch(call, encodeCommand(['WATCH', ...keys])));
      await call.promise;
      return await callback(watchClient);
    } finally {
      watchScope.hasEnded = true;
      session.releaseWatchScope(watchScope);
    }
  }

  private async *iteratePages<Item>(
    decoder: ReplyDecoder,
    buildArgs: (cursor: string) => Value[],
  ): AsyncGenerator<Item, void> {
    // A cursor is valid only on the node that returned it, and the choice of replica can change between pages.
    const primaryClient = this.deriveClient({ readFromReplicas: false });
    let cursor = '0';
    do {
      const page = (await primaryClient.send(decoder, buildArgs, [cursor])) as { cursor: string; items: Item[] };
      yield* page.items;
      cursor = page.cursor;
    } while (cursor !== '0');
  }
}

/**
 * Returns immediately, and connects in the background to a node, a cluster or a router. Throws INVALID_ARGUMENT for an
 * invalid URL or option.
 */
export function createClient(
  target: string | URL | readonly string[] | ClientOptions = {},
  options: Omit<ClientOptions, 'url'> = {},
): Client {
  if (!target || typeof target === 'number')
    throw createArgumentError(
      'The first argument of createClient must be a URL, an array of URLs or an options object.',
    );
  if (target instanceof URL) return createClient(target.href, options);
  const isUrl = typeof target === 'string' || Array.isArray(target);
  const settings = resolveSettings({ ...(isUrl ? { url: target } : target), ...options });
  const { readFromReplicas = false, timeoutMs = 0 } = settings;
  const context = {
    buffers: false,
    bigints: false,
    readFromReplicas,
    timeoutMs,
    signal: undefined,
    watchScope: undefined,
  };
  const session = new Session(settings);
  return new BaseClient(session, new Subscriptions(session), context) as Client;
}
