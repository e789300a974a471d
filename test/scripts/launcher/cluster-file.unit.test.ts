import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readClusterFile } from '../../../scripts/launcher/cluster-file.ts';
import { PROJECT_DIR } from '../../../scripts/system/paths.ts';
import { createTestDir } from '../../support/index.ts';

const DEFAULTS = { shards: 3, replicas: 1, basePort: 7001, routerPort: 7379, settings: {} };

function writeClusterFile(content: string | Buffer): string {
  const file = join(createTestDir(), 'cluster.yml');
  writeFileSync(file, content);
  return file;
}

test.each([
  ['an empty file', ''],
  ['a file with only a document marker', '---\n'],
  ["the project's own file", readFileSync(join(PROJECT_DIR, 'cluster.yml'), 'utf8')],
])('%s yields the defaults, with the data directory next to the file', (_, text) => {
  const file = writeClusterFile(text);
  expect(readClusterFile(file).plan).toEqual({ ...DEFAULTS, file, dataDir: join(dirname(file), '.slotkeep') });
});

test('any line ending and a byte order mark are accepted, and values are not type-converted', () => {
  const text = 'shards: 2\nsettings:\n  appendonly: no # fast\n  Cluster-Secret: 0123\n  save: ""\n';
  for (const content of [text, text.replaceAll('\n', '\r'), `\ufeff${text.replaceAll('\n', '\r\n')}`]) {
    const { shards, settings } = readClusterFile(writeClusterFile(content)).plan;
    expect({ shards, settings }).toEqual({
      shards: 2,
      settings: { appendonly: 'no', 'cluster-secret': '0123', save: '' },
    });
  }
});

test('a setting that risks data loss produces a warning', () => {
  expect(readClusterFile(writeClusterFile('settings:\n  appendonly: no\n')).notices).toEqual([
    expect.stringContaining('appendonly no'),
  ]);
});

test.each<[content: string, line: number, ...namedValues: string[]]>([
  ['\nshards: 0', 2, 'shards', '1 to 100'],
  ['replicas: 1.5', 1, 'replicas', '0 to 99'],
  ['shards: 60', 1, '120', '100'],
  ['shards: 3\nrouter-port: 7002', 2, 'router-port', '7002'],
  ['shards: 3\nrouter-port: no', 2, 'router-port', 'off'],
  ['shards: 3\nbase-port: 55535', 2, '65535', '55530'],
  [
    'shards: 3\nreplica: 1',
    2,
    '"replica"',
    'shards, replicas, base-port, router-port, data-dir, password, tls, settings',
  ],
  ['password:', 1, 'password', 'empty'],
  ['settings:\n  requirepass: #x9', 2, 'requirepass', 'empty', '#'],
  ['password: abc\nsettings:\n  requirepass: ""', 3, 'requirepass', 'empty'],
  ['settings:\n  save:', 2, 'save', 'empty', '#', '""'],
  ['settings:\n  aclfile: #users.acl', 2, 'aclfile', 'empty'],
  ['password: { env: SLOTKEEP_UNSET }', 1, 'password', 'SLOTKEEP_UNSET'],
  ['password: { variable: A }', 1, 'password', '{ env: NAME }', '{ file: PATH }'],
  ['tls:\n  cert-flie: a', 2, '"tls-cert-flie"', 'tls-cert-file'],
  ['tls:\n  auth-clients: no', 1, 'tls-auth-clients', 'tls-replication', 'tls-cluster'],
  ['shards: 3\nshards: 4', 2, 'Map keys must be unique', '"name: value"'],
  ['settings:\n\tmaxmemory: 1gb', 2, 'Tabs'],
  ['shards=3', 1, '"name: value"'],
  ['settings:\n  - maxmemory 1gb', 1, 'settings', '"name: value"'],
  ['settings:\n  bind: [a, b]', 2, 'bind', 'redis.conf'],
  ['settings:\n  maxmemory: 1gb\n  maxmemroy: 1gb', 3, '"maxmemroy"', 'maxmemory'],
  ['settings:\n  maxmemory: lots', 2, 'maxmemory', '"lots"'],
  ['settings:\n  port: 7000', 2, 'base-port'],
  ['settings:\n  cluster-secret: *secret', 2, '*, & or !'],
  ['settings:\n  cluster-secret: !secret', 2, '*, & or !'],
  ['settings:\n  cluster-secret: &secret', 2, '*, & or !'],
])('%j is rejected at line %i', (content, line, ...namedValues) => {
  const file = writeClusterFile(content);
  for (const text of [`${file}:${line}: `, ...namedValues]) expect(() => readClusterFile(file)).toThrow(text);
});

test('a file that is not UTF-8 is rejected', () => {
  const file = writeClusterFile(Buffer.from('\ufeffshards: 3', 'utf16le'));
  expect(() => readClusterFile(file)).toThrow(/cluster\.yml: .*UTF-8/);
});

test('an explicitly named file must exist', () => {
  expect(() => readClusterFile(join(createTestDir(), 'x.yml'))).toThrow(/x\.yml: no such file/);
});
