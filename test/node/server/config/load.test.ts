import { dirname } from 'node:path';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { CLUSTER_REPLICA_ACK } from '../../../../node/cluster/settings.ts';
import { MAXMEMORY } from '../../../../node/execution/keyspace-settings.ts';
import type { ConfigErrorCode } from '../../../../node/execution/settings/directive.ts';
import { defineSetting } from '../../../../node/execution/settings/setting.ts';
import { BIND, CLIENT_OUTPUT_BUFFER_LIMIT, PORT, PROTECTED_MODE } from '../../../../node/execution/shared-settings.ts';
import { APPENDFSYNC, APPENDONLY, SAVE } from '../../../../node/persistence/settings.ts';
import { PRIMARYAUTH, REPLICA_READ_ONLY, REPLICAOF } from '../../../../node/replication/settings.ts';
import { SETTINGS_BY_NAME } from '../../../../node/server/config/catalog.ts';
import { REFUSED } from '../../../../node/server/config/foreign/refused.ts';
import { ConfigError, loadConfig } from '../../../../node/server/config/load.ts';
import { MAXCLIENTS, TIMEOUT, UNIXSOCKETPERM } from '../../../../node/server/net/settings.ts';
import { ENABLE_DEBUG_COMMAND, ENABLE_PROTECTED_CONFIGS, LOGFILE } from '../../../../node/server/settings.ts';
import { writeConf } from './write-conf.ts';

const load = (...argv: string[]) => loadConfig(argv).config;

function catchConfigError(...argv: string[]): ConfigError {
  try {
    loadConfig(argv);
  } catch (error) {
    if (error instanceof ConfigError) return error;
    throw error;
  }
  throw new Error('loadConfig accepted the settings');
}

/** Returns the code and the message of the error, with the file's directory removed from paths. */
function catchFileError(content: string | Buffer, otherFiles?: Record<string, string>) {
  const path = writeConf(content, otherFiles);
  const { code, message } = catchConfigError(path);
  return { code, message: message.replaceAll(`${dirname(path)}/`, '') };
}

/** Matches an error whose message matches `pattern`: its location, and the values that it must name. */
function matchError(code: ConfigErrorCode, pattern: RegExp) {
  return expect.objectContaining({ code, message: expect.stringMatching(pattern) });
}

test('the defaults are safe, and produce no notice', () => {
  const { config, notices } = loadConfig([]);
  expect(config.get(BIND).value).toEqual(['127.0.0.1', '-::1']);
  expect(config.get(PROTECTED_MODE).value).toBe(true);
  expect(config.get(APPENDONLY).value).toBe(true);
  expect(config.get(APPENDFSYNC).value).toBe('always');
  expect(config.get(CLUSTER_REPLICA_ACK).value).toBe('sync');
  expect(config.get(ENABLE_DEBUG_COMMAND).value).toBe('no');
  expect(config.get(ENABLE_PROTECTED_CONFIGS).value).toBe('no');
  expect(notices).toEqual([]);
});

test('a name or alias cannot be declared twice', () => {
  expect(() => defineSetting({ ...PORT })).toThrow('port');
  expect(() => defineSetting({ ...PORT, name: 'masterauth' })).toThrow('masterauth');
});

describe('a file', () => {
  const text = [
    '# A comment with an open "quote',
    '',
    '  PORT\t7000  ',
    'MaxMemory 1GB',
    'slave-read-only NO',
    'masterauth "a \\"b\\" \\xc3\\xa9"',
    "logfile '/var/log/zürich node.log'",
    'bind 10.0.0.1 -::1',
    'save 900 1',
    'save 300 10',
    'client-output-buffer-limit slave 1mb 1k 5',
    'client-output-buffer-limit normal 3 2 1',
    'replicaof db.example 6380',
    'unixsocketperm 770',
  ].join('\n');

  test.each([
    ['Unix', text],
    ['Windows', `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`],
    [
      'an editor that leaves Latin-1 in a comment',
      Buffer.concat([Buffer.from('# \xe9\n', 'latin1'), Buffer.from(text)]),
    ],
  ])('saved by %s gives its values', (_, content) => {
    const config = load(writeConf(content));
    expect(config.get(PORT).value).toBe(7000);
    expect(config.get(MAXMEMORY).value).toBe(1073741824);
    expect(config.get(REPLICA_READ_ONLY).value).toBe(false);
    expect(config.get(PRIMARYAUTH).value).toBe('a "b" é');
    expect(config.get(LOGFILE).value).toBe('/var/log/zürich node.log');
    expect(config.get(BIND).value).toEqual(['10.0.0.1', '-::1']);
    expect(config.get(SAVE).value).toEqual([
      { seconds: 900, changes: 1 },
      { seconds: 300, changes: 10 },
    ]);
    expect(config.get(CLIENT_OUTPUT_BUFFER_LIMIT).value).toEqual({
      normal: { hardBytes: 3, softBytes: 2, softSeconds: 1 },
      replica: { hardBytes: 1048576, softBytes: 1000, softSeconds: 5 },
      pubsub: { hardBytes: 33554432, softBytes: 8388608, softSeconds: 60 },
    });
    expect(config.get(REPLICAOF).value).toEqual({ host: 'db.example', port: 6380 });
    expect(config.get(UNIXSOCKETPERM).value).toBe(0o770);
  });

  test.each([
    ['\nmaxmemroy 1gb', 'unknown-setting', /^node.conf:2: .*"maxmemroy".* maxmemory\?$/],
    ['banana 1', 'unknown-setting', /^node.conf:1: .*"banana".* docs\/configuration.md/],
    ['masterauth=hunter2', 'syntax', /^node.conf:1: .*masterauth/],
    ['port', 'wrong-arity', /^node.conf:1: port .* 0 to 65535/],
    ['logfile my node.log', 'wrong-arity', /^node.conf:1: logfile .* 2\b/],
    ['maxmemory 1.5gb', 'invalid-value', /^node.conf:1: maxmemory "1.5gb": argument must be a memory value.* 64mb/],
    ['appendonly true', 'invalid-value', /^node.conf:1: appendonly "true": argument must be 'yes' or 'no'/],
    ['appendonly "\\n"', 'invalid-value', /^node.conf:1: appendonly "%0A": argument must be 'yes' or 'no'/],
    ['masterauth "hunter2', 'syntax', /^node.conf:1: /],
    ['bind ::1 # 0.0.0.0', 'syntax', /^node.conf:1: /],
    ['masterauth "\\xff"', 'invalid-encoding', /^node.conf:1: .*UTF-8/],
    ['include DIR/none', 'unreadable-file', /^node.conf:1: .* none: no such file or directory/],
    ['include DIR/node.conf', 'include-cycle', /^node.conf:1: node.conf /],
  ] as const)('with %j fails with %s, names the line and reveals no password', (content, code, pattern) => {
    const error = catchFileError(content);
    expect(error).toEqual(matchError(code, pattern));
    expect(error.message).not.toContain('hunter2');
  });

  test('in UTF-16 is rejected with an error that names the encoding', () => {
    expect(catchFileError(Buffer.from('\ufeffport 7000\r\n', 'utf16le'))).toEqual(
      matchError('invalid-encoding', /^node.conf: .*UTF-16/),
    );
  });

  test('expands includes at their position, and glob matches in sorted order', () => {
    const config = load(
      writeConf('port 1\ntimeout 1\ninclude DIR/conf.d/*.conf\ninclude DIR/none/*.conf\ntimeout 4', {
        'conf.d/b.conf': 'port 3\ntimeout 3',
        'conf.d/a.conf': 'port 2\nmaxclients 2',
        'conf.d/c.disabled': 'port 9',
      }),
    );
    expect([config.get(PORT).value, config.get(MAXCLIENTS).value, config.get(TIMEOUT).value]).toEqual([3, 2, 4]);
  });

  test('names the included file that has the error', () => {
    expect(catchFileError('include DIR/other', { other: '\n\nport x' })).toEqual(
      matchError('invalid-value', /^other:3: port "x"/),
    );
  });

  test('cannot expand includes exponentially', () => {
    const doubling = Array.from({ length: 40 }, (_, i) => [`f${i}`, `include DIR/f${i + 1}\n`.repeat(2)]);
    expect(catchFileError('include DIR/f0', { ...Object.fromEntries(doubling), f40: '' })).toEqual(
      matchError('too-many-includes', / 1000 /),
    );
  });

  test('may nest includes 1000 deep, and no deeper', () => {
    const chain = Array.from({ length: 1000 }, (_, i) => [`f${i}`, `include DIR/f${i + 1}`]);
    const files = { ...Object.fromEntries(chain), f1000: 'port x' };
    expect(catchFileError('include DIR/f1', files)).toEqual(matchError('invalid-value', /^f1000:1: port "x"/));
    expect(catchFileError('include DIR/f0', files)).toEqual(matchError('too-many-includes', /^f999:1: .* 1000 /));
  });

  test('may include 16 MiB in all', () => {
    const files = { half: '#'.repeat(8 * 2 ** 20), byte: '#' };
    const full = 'include DIR/half\n'.repeat(2);
    expect(catchFileError(`${full}port x`, files)).toEqual(matchError('invalid-value', /:3: port "x"/));
    expect(catchFileError(`${full}include DIR/byte`, files)).toEqual(matchError('too-large', /:3: .* 16mb/));
  });

  test('of infinite size is rejected', () => {
    expect(catchFileError('include /dev/zero')).toEqual(matchError('too-large', /\/dev\/zero .* 16mb/));
  });
});

describe('flags', () => {
  test('are accepted in the forms of redis-server, and with =', () => {
    const config = load(
      ...['--port', '7000', '--Timeout=5', "--maxmemory '1kb'", '--bind', '::1', '-10.0.0.1'],
      ...['--replicaof', 'db.example 6380', '--primaryauth', '--a b', '--logfile=a=b c'],
    );
    expect([config.get(PORT).value, config.get(TIMEOUT).value, config.get(MAXMEMORY).value]).toEqual([7000, 5, 1024]);
    expect(config.get(BIND).value).toEqual(['::1', '-10.0.0.1']);
    expect(config.get(REPLICAOF).value).toEqual({ host: 'db.example', port: 6380 });
    expect([config.get(PRIMARYAUTH).value, config.get(LOGFILE).value]).toEqual(['--a b', 'a=b c']);
  });

  test('override the file, except that save rules accumulate until an empty one', () => {
    const path = writeConf('port 1\nsave 900 1');
    expect(load(path, '--port', '2').get(PORT).value).toBe(2);
    expect(load(path, '--save', '5', '6').get(SAVE).value).toHaveLength(2);
    expect(load(path, '--save', '').get(SAVE).value).toEqual([]);
    expect(load(path, '--save', '--port', '2').get(SAVE).value).toEqual([]);
  });

  test.each([
    ['-p 1', 'syntax', /^Command line: "-p" .* slotkeep server \[file.conf\]/],
    ['--cluster-enabled --port 1', 'wrong-arity', /^Command line: cluster-enabled .* 2\b.* yes or no/],
    [
      '--proto-max-bulk-len 2gb',
      'invalid-value',
      /^Command line: proto-max-bulk-len "2gb": argument must be between 1048576 and 1073741824 inclusive.* 1mb to 1gb/,
    ],
    [
      '--dbfilename ../x',
      'invalid-value',
      /^Command line: dbfilename "..\/x": dbfilename can't be a path, just a filename/,
    ],
  ] as const)('%s fails with %s', (line, code, pattern) => {
    expect(catchConfigError(...line.split(' '))).toEqual(matchError(code, pattern));
  });
});

describe('settings of Redis that a node does not implement', () => {
  test('are logged once, with the reason unless they restate a default', () => {
    const { notices } = loadConfig([writeConf('hz 20\nhz 30\nactivedefrag no\nio-threads 1')]);
    expect(notices).toEqual([
      expect.stringMatching(`^hz .*${SETTINGS_BY_NAME.get('hz')?.summary}`),
      expect.stringContaining('activedefrag, io-threads'),
    ]);
  });

  test('are rejected if they request a protection, except with their default value', () => {
    expect(catchFileError('socket-mark-id 7')).toEqual(
      matchError('unsupported', new RegExp(`^node.conf:1: socket-mark-id .*${REFUSED['socket-mark-id'].reason}`)),
    );
    expect(catchFileError('loadmodule json.so')).toEqual(matchError('unsupported', /^node.conf:1: loadmodule /));
    const setting = SETTINGS_BY_NAME.get('socket-mark-id');
    expect(setting && load('--socket-mark-id', '0').get(setting).value).toBe(0);
  });
});

test('a setting that puts acknowledged writes at risk is logged', () => {
  expect(loadConfig(['--appendfsync', 'everysec', '--cluster-replica-ack', 'async']).notices).toEqual([
    expect.stringContaining('appendfsync everysec'),
    expect.stringContaining('cluster-replica-ack async'),
  ]);
});

test('any flags either load or get a one-line error', async () => {
  const flag = fc.constantFrom(...SETTINGS_BY_NAME.keys(), 'constructor').map((name) => `--${name}`);
  const value = fc.oneof(fc.string({ unit: 'binary' }), fc.integer().map(String), fc.constantFrom('yes', '1kb', '"'));
  const flagLists = fc.array(fc.tuple(flag, fc.array(value, { maxLength: 3 })), { maxLength: 3 });
  const tryLoad = (flags: string[]) => {
    try {
      return loadConfig(flags).config.get(PORT).value;
    } catch (error) {
      return error instanceof ConfigError && !error.message.includes('\n') ? 0 : error;
    }
  };
  await fc.assert(
    fc.property(flagLists, (flags) => void expect(tryLoad(flags.flat(2))).toBeTypeOf('number')),
    { seed: 1, numRuns: 2000 },
  );
});

test.each(["''", '""'])('--save %s, with the quotes as Compose passes them, turns snapshots off', (value) => {
  expect(load('--save', value).get(SAVE).value).toEqual([]);
});

test.each([
  ['repl-compression', 'no'],
  ['repl-throttling-enabled', 'no'],
  ['backupdirname', 'backupdir'],
  ['backup-sealed-ttl', '0'],
  ['off-cpu-tracking', 'yes'],
  ['hash-min-template-entries', '0'],
  ['hash-max-template-entries', '0'],
  ['hash-rdb-load-min-template-entries', '0'],
  ['hash-rdb-load-max-template-entries', '0'],
  ['hash-rdb-load-template-disassembly-threshold', '0'],
  ['rdb-del-sync-files', 'yes'],
  ['shutdown-on-sigterm', 'save'],
  ['maxclients', '4294967295'],
  ['rdbcompression', 'lz4', 'yes'],
  ['notify-keyspace-events', 'Exp', 'xE'],
  ['cluster-replica-no-failover', 'if-empty', 'no'],
])('a file for Valkey 9.2 or Redis 8.12 may contain %s %s', (name, value, expected = value) => {
  const setting = SETTINGS_BY_NAME.get(name);
  expect(setting?.type.print(load(writeConf(`${name} ${value}`)).get(setting).value)).toBe(expected);
});
