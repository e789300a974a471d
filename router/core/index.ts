/**
 * The entry point of the routing core, which the proxy, the SDK and the command-line tools share. Code outside this
 * directory imports only this file. The core forwards RESP bytes, and leaves decoding to its caller.
 */
export { Backend, type BackendKind, type BackendOptions, type BackendWatcher } from './backend.ts';
export { type Catalog, type CommandInfo, UNKNOWN_COMMAND } from './catalog.ts';
export {
  type Argument,
  copyArgument,
  copyRange,
  decodeReply,
  encodeCommand,
  encodeCommands,
  encodeError,
  encodeResp,
  parseFields,
  splitArray,
} from './codec.ts';
export { Routing } from './command-policies.ts';
export { Connection, type ConnectionOptions } from './connection.ts';
export { createClosedError, createUnavailableError, RouterError, type RouterErrorCode } from './errors.ts';
export { type Flushable, scheduleFlush } from './flush-scheduler.ts';
export { completeRequest, Request } from './request.ts';
export { Router, type RouterOptions } from './router.ts';
export {
  KIND_PREFIXES,
  type Message,
  Subscriber,
  type SubscriberListener,
  type SubscriptionKind,
} from './subscriber.ts';
export { Transaction } from './transaction.ts';
export type { Endpoint } from './transport.ts';
