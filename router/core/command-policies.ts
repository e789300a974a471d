/**
 * The table of command policies: how a command is routed, split, merged, retried, blocked or rejected.
 *
 * A server's COMMAND reply describes most commands completely, and those have no entry here. An entry lists what that
 * reply omits or gets wrong for a router. The Catalog resolves both into one CommandInfo for each command, and all other
 * code reads its fields instead of comparing names.
 */
import type { Args } from '../../node/protocol/args.ts';
import type { PushCommand } from '../../node/protocol/pop-restore.ts';
import { findExecConditionKeys, findStreamKeys, getBlmpopPushCommand } from './command-syntax.ts';

export const enum Routing {
  /** The command is sent to the owner of its keys, or to any node if it has none. */
  SingleNode,
  /** The keys may be in any slots, and each slot gets one sub-request. */
  Split,
  /** Sent to every primary. */
  AllShards,
  /** Sent to every primary and replica. */
  AllNodes,
  Scan,
  /** The reply counts the subscribers of the node that runs the command, so the command follows the PubSubRoute. */
  PubSub,
  /** Routed by its channel, but must follow earlier writes, as PUBLISH does. */
  ShardPublish,
  Blocking,
  Wait,
  /** Runs a script or a function, which may return any error. */
  Script,
  /** Like Script, but names a script that the node may not have loaded. */
  EvalSha,
  /** Reads or changes the state of its connection, so it must not be sent on a shared one. */
  Stateful,
  /** Covers several nodes by a rule that the router does not know, so one node's reply would be incomplete. */
  Unroutable,
}

/** The initializers are the defaults. A class gives every command the same shape, so reads of these fields are monomorphic. */
export class CommandPolicy {
  readonly routing: Routing = Routing.SingleNode;
  /** Replaces the key specs of COMMAND, where those do not find the keys in every case. */
  readonly findKeys: ((args: Args) => number[]) | undefined = undefined;
  /** How the replies of several nodes are merged: a `response_policy` tip of COMMAND, `merge_info` or `random_key`. */
  readonly responsePolicy: string | undefined = undefined;
  /** True if the command may be retried although it may have run. COMMAND flags only keyed reads as read-only. */
  readonly isIdempotent: boolean = false;
  /** True if the command inspects or kills a running script, and so must not queue behind that script. */
  readonly needsDedicatedConnection: boolean = false;
  /** True if the command must be sent after the replies to earlier writes, so that a subscriber can read them. */
  readonly isPublish: boolean = false;

  /** True if primaries without slots are included too: one has keys while it imports its first slot key by key. */
  readonly readsAllKeys: boolean = false;
  /** The KeyListing operation that replaces the broadcast in a Slotkeep cluster. */
  readonly keyListing: 'list' | 'count' | undefined = undefined;

  /** The index of the argument that is a script's source, for the script cache. */
  readonly scriptSourceIndex: number | undefined = undefined;
  readonly flushesScripts: boolean = false;

  /** The index of the timeout argument, which is in seconds. A negative index counts from the end. */
  readonly timeoutIndex: number | undefined = undefined;
  /** True if the command has the syntax of XREAD: it blocks only with BLOCK, whose timeout is in milliseconds. */
  readonly isStreamRead: boolean = false;
  /** True if the command's stream ids may be `$` or `+`, which must be resolved before a retry. */
  readonly hasRelativeIds: boolean = false;
  /** True if the command takes elements from a list, a set or a consumer group, and replies with them. */
  readonly isPop: boolean = false;
  /** Returns the inverse of a blocking pop whose reply has the only copy of the removed elements. */
  readonly getPushCommand: ((args: Args) => PushCommand) | undefined = undefined;

  /** True for a Stateful command that leaves its own connection unchanged, so that the SDK may send it. */
  readonly isAllowedOnSharedConnection: boolean = false;
  /**
   * What the proxy does unless it implements the command itself. If undefined, it rejects Stateful commands and the
   * admin commands of a single node, and forwards the rest.
   */
  readonly proxyAction: 'forward' | 'reject' | 'report-cluster-disabled' | undefined = undefined;
}

type PolicyEntry = Partial<CommandPolicy>;

const STATEFUL: PolicyEntry = { routing: Routing.Stateful };
const IDEMPOTENT: PolicyEntry = { isIdempotent: true };
const POP: PolicyEntry = { isPop: true };
const CLUSTER_ONLY: PolicyEntry = { proxyAction: 'report-cluster-disabled' };
const SHARED_CLIENT: PolicyEntry = { isAllowedOnSharedConnection: true };
/** An admin command whose reply is the same on every node. */
const FORWARDED: PolicyEntry = { proxyAction: 'forward' };

/** The entries by lower-case command name. A subcommand inherits the entry of its container. */
const POLICIES: Record<string, PolicyEntry> = {
  // Connection
  auth: STATEFUL,
  hello: STATEFUL,
  reset: STATEFUL,
  quit: STATEFUL,
  select: STATEFUL,
  monitor: STATEFUL,
  himport: STATEFUL,
  client: STATEFUL,
  'client|getname': SHARED_CLIENT,
  'client|help': SHARED_CLIENT,
  'client|id': SHARED_CLIENT,
  'client|info': SHARED_CLIENT,
  'client|kill': SHARED_CLIENT,
  'client|list': SHARED_CLIENT,
  'client|pause': SHARED_CLIENT,
  'client|unblock': SHARED_CLIENT,
  'client|unpause': SHARED_CLIENT,
  // The request policy of PING is `all_shards`, but one reply is enough.
  ping: { routing: Routing.SingleNode, isIdempotent: true },
  echo: IDEMPOTENT,

  // Transactions
  multi: STATEFUL,
  exec: { ...STATEFUL, findKeys: findExecConditionKeys },
  discard: STATEFUL,
  watch: { ...STATEFUL, isIdempotent: true },
  unwatch: STATEFUL,

  // Keyspace
  scan: { routing: Routing.Scan },
  keys: { readsAllKeys: true, keyListing: 'list' },
  dbsize: { readsAllKeys: true, keyListing: 'count' },
  randomkey: { readsAllKeys: true, responsePolicy: 'random_key' },
  // Redis gives MSETNX the request policy `multi_shard`, but it would not be atomic across slots.
  msetnx: { routing: Routing.SingleNode },
  migrate: { proxyAction: 'reject' },

  // Pops and blocking commands
  lpop: POP,
  rpop: POP,
  lmpop: POP,
  lmove: POP,
  lmovem: POP,
  rpoplpush: POP,
  spop: POP,
  zpopmin: POP,
  zpopmax: POP,
  zmpop: POP,
  zmove: POP,
  blpop: { ...POP, timeoutIndex: -1, getPushCommand: () => 'LPUSH' },
  brpop: { ...POP, timeoutIndex: -1, getPushCommand: () => 'RPUSH' },
  blmpop: { ...POP, timeoutIndex: 1, getPushCommand: getBlmpopPushCommand },
  blmove: { ...POP, timeoutIndex: 5 },
  blmovem: { ...POP, timeoutIndex: 5 },
  brpoplpush: { ...POP, timeoutIndex: 3 },
  bzpopmin: { ...POP, timeoutIndex: -1, getPushCommand: () => 'ZADD' },
  bzpopmax: { ...POP, timeoutIndex: -1, getPushCommand: () => 'ZADD' },
  bzmpop: { ...POP, timeoutIndex: 1, getPushCommand: () => 'ZADD' },
  bzmove: { ...POP, timeoutIndex: 4 },
  xread: { isStreamRead: true, hasRelativeIds: true },
  xreadgroup: { ...POP, isStreamRead: true, findKeys: findStreamKeys },

  // Scripting
  eval: { routing: Routing.Script, scriptSourceIndex: 1 },
  eval_ro: { routing: Routing.Script, scriptSourceIndex: 1 },
  evalsha: { routing: Routing.EvalSha },
  evalsha_ro: { routing: Routing.EvalSha },
  fcall: { routing: Routing.Script },
  fcall_ro: { routing: Routing.Script },
  'script|debug': STATEFUL,
  'script|exists': IDEMPOTENT,
  'script|flush': { flushesScripts: true },
  'script|kill': { needsDedicatedConnection: true },
  'script|load': { isIdempotent: true, scriptSourceIndex: 2 },
  'function|dump': IDEMPOTENT,
  'function|kill': { needsDedicatedConnection: true },
  'function|list': IDEMPOTENT,
  'function|stats': { needsDedicatedConnection: true },

  // Pub/Sub
  subscribe: STATEFUL,
  psubscribe: STATEFUL,
  ssubscribe: STATEFUL,
  unsubscribe: STATEFUL,
  punsubscribe: STATEFUL,
  sunsubscribe: STATEFUL,
  publish: { routing: Routing.PubSub, isPublish: true },
  spublish: { routing: Routing.ShardPublish, isPublish: true },
  pubsub: IDEMPOTENT,
  'pubsub|channels': { routing: Routing.PubSub },
  'pubsub|numpat': { routing: Routing.PubSub },
  'pubsub|numsub': { routing: Routing.PubSub },
  'pubsub|shardchannels': { routing: Routing.AllShards },
  'pubsub|shardnumsub': { routing: Routing.AllShards, responsePolicy: 'agg_sum' },

  // Server
  acl: FORWARDED,
  'acl|load': { routing: Routing.AllNodes },
  command: IDEMPOTENT,
  'config|get': { ...FORWARDED, isIdempotent: true },
  'config|info': FORWARDED,
  'module|list': FORWARDED,
  info: { isIdempotent: true, responsePolicy: 'merge_info' },
  time: IDEMPOTENT,
  save: { routing: Routing.AllShards },
  bgsave: { routing: Routing.AllShards },
  bgrewriteaof: { routing: Routing.AllShards },
  lastsave: { ...FORWARDED, isIdempotent: true },

  // Replication
  role: FORWARDED,
  sync: STATEFUL,
  psync: STATEFUL,
  replconf: STATEFUL,
  wait: { routing: Routing.Wait, isIdempotent: true },
  waitaof: { routing: Routing.Wait, isIdempotent: true },

  // Cluster
  cluster: CLUSTER_ONLY,
  // The cursor of CLUSTERSCAN names a slot, and a node redirects by that slot.
  clusterscan: { ...CLUSTER_ONLY, routing: Routing.SingleNode },
  asking: { ...STATEFUL, ...CLUSTER_ONLY },
  readonly: { ...STATEFUL, ...CLUSTER_ONLY },
  readwrite: { ...STATEFUL, ...CLUSTER_ONLY },
  sflush: { routing: Routing.Unroutable },
  trimslots: { routing: Routing.Unroutable },
};

/** Returns the fields that the table sets for `name`, such as `get` or `config|set`. */
export function getPolicyEntry(name: string): PolicyEntry {
  const [containerName] = name.split('|');
  return { ...POLICIES[containerName], ...POLICIES[name] };
}
