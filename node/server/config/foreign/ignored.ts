/**
 * Settings of Redis and Valkey that have no effect here, grouped by the reason.
 *
 * Existing files and tools use them, so they are validated, stored for CONFIG GET and reported in the log. Their
 * defaults are Valkey's, or Redis's where Valkey lacks the setting. A setting that gets implemented is declared in the
 * feature that uses it.
 */
import { KIB, MIB, type SettingOptions } from '../../../execution/settings/setting.ts';
import {
  anyInteger,
  anyText,
  integer,
  longInteger,
  memorySize,
  oneOf,
  portNumber,
  stringList,
  type ValueType,
  yesNo,
} from '../../../execution/settings/value-types.ts';

/** A type, the default as it would be written in a file, and any options. */
export type ForeignSetting = [
  type: ValueType<unknown>,
  defaultValue: string | number,
  options?: SettingOptions<unknown>,
];

const immutable = { immutable: true };
const hidden = { hidden: true };
const secret = { secret: true };
const withAlias = (name: string) => ({ aliases: [name] });
const defineCpuList = (oldName: string): ForeignSetting => [anyText, '', { ...immutable, ...withAlias(oldName) }];

const count = integer();
const longCount = longInteger();
const size = memorySize();
const list = stringList('a list', () => false);

export const IGNORED: Record<string, Record<string, ForeignSetting>> = {
  'a node stays in the foreground and signals no supervisor; use a plain service or `slotkeep up --detach`': {
    daemonize: [yesNo, 'no', immutable],
    supervised: [oneOf('upstart', 'systemd', 'auto', 'no'), 'no', immutable],
  },
  'the log has one format, and goes to standard output or `logfile`': {
    'always-show-logo': [yesNo, 'no', immutable],
    'ignore-warnings': [anyText, ''],
    'log-format': [oneOf('legacy', 'logfmt', 'json'), 'legacy'],
    'log-timestamp-format': [oneOf('legacy', 'iso8601', 'milliseconds'), 'legacy'],
    'syslog-enabled': [yesNo, 'no', immutable],
    'syslog-facility': [anyText, 'local0', immutable],
    'syslog-ident': [anyText, 'valkey', immutable],
  },
  'a node leaves its process as the operating system set it up': {
    'aof-rewrite-cpulist': defineCpuList('aof_rewrite_cpulist'),
    'bgsave-cpulist': defineCpuList('bgsave_cpulist'),
    'bio-cpulist': defineCpuList('bio_cpulist'),
    'server-cpulist': defineCpuList('server_cpulist'),
    'disable-thp': [yesNo, 'yes', immutable],
    'locale-collate': [anyText, ''],
    'oom-score-adj': [oneOf('no', 'yes', 'relative', 'absolute'), 'no'],
    'oom-score-adj-values': [list, '0 200 800'],
    'proc-title-template': [anyText, '{title} {listen-addr} {server-mode}'],
    'set-proc-title': [yesNo, 'yes', immutable],
  },
  'the crash reports and debugging aids of the C servers do not exist here': {
    'crash-log-enabled': [yesNo, 'yes'],
    'crash-memcheck-enabled': [yesNo, 'yes'],
    'debug-context': [anyText, '', hidden],
    'enable-debug-assert': [yesNo, 'no', { ...immutable, ...hidden }],
    'hide-user-data-from-log': [yesNo, 'yes'],
    'key-load-delay': [anyInteger, 0, hidden],
    'propagation-error-behavior': [oneOf('ignore', 'panic', 'panic-on-replicas'), 'ignore'],
    'rdb-key-save-delay': [anyInteger, 0, hidden],
    'use-exit-on-panic': [yesNo, 'no', hidden],
    'watchdog-period': [count, 0, hidden],
  },
  'a node serves plain sockets on one thread; add shards to use more cores': {
    'events-per-io-thread': [count, 2, hidden],
    'io-threads': [integer(1, 256), 1],
    'io-threads-always-active': [yesNo, 'no', hidden],
    'io-threads-do-reads': [yesNo, 'yes', hidden],
    'io-threads-client-types': [list, 'all', immutable],
    lookahead: [count, 16],
    'max-new-connections-per-cycle': [integer(1, 1000), 10],
    'max-new-tls-connections-per-cycle': [integer(1, 1000), 1],
    'min-io-threads-avoid-copy-reply': [count, 7, hidden],
    'min-string-size-avoid-copy-reply': [size, 16 * KIB, hidden],
    'min-string-size-avoid-copy-reply-threaded': [size, 64 * KIB, hidden],
    mptcp: [yesNo, 'no', immutable],
    'prefetch-batch-max-size': [integer(0, 128), 16],
    'priority-preemptive-poll-interval-us': [count, 2000],
    'priority-subnets': [list, ''],
    'rdma-bind': [list, ''],
    'rdma-completion-vector': [integer(-1), -1],
    'rdma-port': [portNumber, 0],
    'rdma-rx-size': [size, MIB],
    'repl-mptcp': [yesNo, 'no', immutable],
  },
  'housekeeping paces itself': {
    'active-defrag-cycle-max': [integer(1, 99), 25],
    'active-defrag-cycle-min': [integer(1, 99), 1],
    'active-defrag-cycle-us': [integer(0, 100_000), 500],
    'active-defrag-ignore-bytes': [memorySize(1), 100 * MIB],
    'active-defrag-max-scan-fields': [longInteger(1), 1000],
    'active-defrag-threshold-lower': [integer(0, 1000), 10],
    'active-defrag-threshold-upper': [integer(0, 1000), 100],
    'active-expire-effort': [integer(1, 10), 1],
    activedefrag: [yesNo, 'no'],
    activerehashing: [yesNo, 'yes'],
    'dynamic-hz': [yesNo, 'yes', hidden],
    hz: [count, 10],
    'jemalloc-bg-thread': [yesNo, 'yes'],
    'lazyfree-lazy-eviction': [yesNo, 'yes'],
    'lazyfree-lazy-expire': [yesNo, 'yes'],
    'lazyfree-lazy-server-del': [yesNo, 'yes'],
    'lazyfree-lazy-user-del': [yesNo, 'yes'],
    'lazyfree-lazy-user-flush': [yesNo, 'yes'],
    'loading-process-events-interval-bytes': [integer(KIB), 2 * MIB, hidden],
    'maxmemory-eviction-tenacity': [integer(0, 100), 10],
    'replica-lazy-flush': [yesNo, 'yes', withAlias('slave-lazy-flush')],
  },
  'the engine has no such option': {
    'bitmap-default-roaring': [yesNo, 'no'],
    'config-rewrite-source-aware': [yesNo, 'no', { ...immutable, ...hidden }],
    'extended-redis-compatibility': [yesNo, 'no'],
    'hash-max-template-entries': [longCount, 0],
    'hash-min-template-entries': [longCount, 0],
    'hash-rdb-load-max-template-entries': [longCount, 0],
    'hash-rdb-load-min-template-entries': [longCount, 0],
    'hash-rdb-load-template-disassembly-threshold': [longCount, 0],
    'hash-seed': [anyText, '', { ...immutable, ...secret }],
    'lazyexpire-nested-arbitrary-keys': [yesNo, 'yes', hidden],
    'list-compress-depth': [count, 0],
    'list-max-ziplist-entries': [longCount, 512, hidden],
    'list-max-ziplist-value': [size, 64, hidden],
  },
  'persistence has no such option': {
    'aof-disable-auto-gc': [yesNo, 'no', hidden],
    'aof-load-corrupt-tail-max-size': [size, 0],
    'aof-rewrite-incremental-fsync': [yesNo, 'yes'],
    'aof-use-rdb-preamble': [yesNo, 'yes'],
    'backup-sealed-ttl': [longCount, 0],
    backupdirname: [anyText, 'backupdir', immutable],
    'forkless-infrastructure-enabled': [yesNo, 'no', immutable],
    'forkless-policy': [oneOf('require-fork', 'prefer-forkless'), 'require-fork'],
    'no-appendfsync-on-rewrite': [yesNo, 'no'],
    'rdb-save-incremental-fsync': [yesNo, 'yes'],
    'rdb-version-check': [oneOf('strict', 'relaxed'), 'strict'],
    'sanitize-dump-payload': [oneOf('no', 'yes', 'clients'), 'no'],
  },
  'a node without persistence never keeps the file of a full sync': {
    'rdb-del-sync-files': [yesNo, 'no'],
  },
  'replication has no such option': {
    'dual-channel-replication-enabled': [yesNo, 'no'],
    'repl-backlog-ttl': [longCount, 3600],
    // An algorithm in Valkey, and a level in Redis.
    'repl-compression': [anyText, 'no'],
    'repl-compression-max-latency': [count, 100],
    'repl-disable-tcp-nodelay': [yesNo, 'no'],
    'repl-diskless-load': [oneOf('disabled', 'on-empty-db', 'swapdb', 'flush-before-load', 'flushdb'), 'disabled'],
    'repl-diskless-sync-delay': [count, 5],
    'repl-diskless-sync-max-replicas': [count, 0],
    'repl-rdb-channel': [yesNo, 'yes', hidden],
    'repl-throttling-enabled': [yesNo, 'no'],
    'replica-announced': [yesNo, 'yes'],
    'replica-full-sync-buffer-limit': [size, 0],
    'replica-ignore-disk-write-errors': [yesNo, 'no'],
  },
  'without `cluster-secret` the bus listens on loopback only': {
    'cluster-bus-port-protected-mode': [yesNo, 'yes'],
  },
  'the cluster protocol has no such option': {
    'cluster-allow-replica-migration': [yesNo, 'yes'],
    'cluster-blacklist-ttl': [longCount, 60],
    'cluster-compatibility-sample-ratio': [integer(0, 100), 0],
    'cluster-config-save-behavior': [oneOf('sync', 'best-effort'), 'sync'],
    'cluster-manual-failover-timeout': [integer(1), 5000],
    'cluster-message-gossip-perc': [integer(1, 100), 10, hidden],
    'cluster-migration-barrier': [count, 1],
    'cluster-ping-interval': [longCount, 0, hidden],
    'cluster-replica-priority': [count, 0],
    'cluster-replica-validity-factor': [count, 10, withAlias('cluster-slave-validity-factor')],
    'cluster-slot-migration-handoff-max-lag-bytes': [size, MIB],
    'cluster-slot-migration-log-max-len': [longCount, 1000],
    'cluster-slot-migration-max-archived-tasks': [count, 32, hidden],
    'cluster-slot-migration-sync-buffer-drain-timeout': [longCount, 60_000, hidden],
    'cluster-slot-migration-write-pause-timeout': [longCount, 10_000],
    'slot-migration-max-failover-repl-bytes': [longInteger(-1), 0],
  },
  'Slotkeep does not keep those statistics': {
    'cluster-slot-stats-enabled': [list, 'no'],
    'hotkeys-sampling-percentage': [integer(1, 100), 1],
    'hotkeys-top-k': [integer(0, 1000), 0],
    'hotkeys-window-seconds': [integer(1, 300), 1],
    'key-memory-histograms': [yesNo, 'no'],
    'off-cpu-tracking': [yesNo, 'yes'],
    'stream-stats': [yesNo, 'no'],
  },
  'scripts are always logged as their effects, and have no getfenv, setfenv or newproxy': {
    'lua-enable-insecure-api': [yesNo, 'no', { ...hidden, ...withAlias('lua-enable-deprecated-api') }],
    'lua-replicate-commands': [yesNo, 'yes', hidden],
  },
  'TLS sessions are resumed by tickets, which need no cache': {
    'tls-session-cache-size': [count, 20 * KIB],
  },
  'Slotkeep has no modules, arrays, vector sets or idempotent streams': {
    'array-slice-size': [count, 4096],
    'array-sparse-kmax': [count, 10],
    'array-sparse-kmin': [count, 5],
    'enable-module-command': [oneOf('no', 'yes', 'local'), 'no', immutable],
    'stream-idmp-duration': [count, 100],
    'stream-idmp-maxsize': [count, 100],
    'vset-force-single-threaded-execution': [yesNo, 'no'],
  },
};
