/**
 * Merges the INFO replies of several primaries. Counters and sizes are summed; other fields come from the first
 * primary.
 */
import { parseInfoValue } from '../../node/protocol/info-text.ts';

const SUMMED_FIELD =
  /^(used_memory(_rss|_peak|_dataset|_overhead)?|maxmemory|used_cpu_.*|total_(?!system).*|instantaneous_.*|(connected|blocked|pubsub|tracking)_clients|(expired|evicted)_.*(keys|fields)|keyspace_(hits|misses)|rejected_connections|pubsubshard_channels|rdb_changes_since_last_save)$/;
const TABLE_ROW = /^(db\d+|cmdstat_.*|errorstat_.*)$/;
const STANDALONE_FIELDS = new Map([
  ['redis_mode', 'standalone'],
  ['server_mode', 'standalone'],
  ['cluster_enabled', '0'],
]);

function addNumbers(a: string, b: string): string {
  const sum = Number(a) + Number(b);
  return a.includes('.') ? sum.toFixed(a.length - a.indexOf('.') - 1) : String(sum);
}

/** Sums rows such as `keys=1,expires=0,avg_ttl=0`. An average is weighted by its sample count. */
function addRows(...rows: [string, string]): string {
  const [a, b] = rows.map((row) => parseInfoValue(row));
  const computeAverage = (name: string, countName: string): number =>
    (Number(a[name]) * Number(a[countName]) + Number(b[name]) * Number(b[countName])) /
      (Number(a[countName]) + Number(b[countName])) || 0;
  const mergeCell = (name: string): string => {
    if (name === 'avg_ttl') return computeAverage(name, 'expires').toFixed(0);
    return name === 'usec_per_call' ? computeAverage(name, 'calls').toFixed(2) : addNumbers(a[name], b[name] ?? '0');
  };
  return Object.keys(a)
    .map((name) => `${name}=${mergeCell(name)}`)
    .join(',');
}

function mergeField(name: string, a: string, b: string): string {
  if (TABLE_ROW.test(name)) return addRows(a, b);
  if (SUMMED_FIELD.test(name)) return addNumbers(a, b);
  return name.endsWith('_status') && a === 'ok' ? b : a;
}

function formatBytes(sizeBytes: number): string {
  const power = Math.floor(Math.log2(Math.max(sizeBytes, 1)) / 10);
  return power === 0 ? `${sizeBytes}B` : `${(sizeBytes / 1024 ** power).toFixed(2)}${'BKMGTP'[power]}`;
}

export function mergeInfo(texts: string[]): string {
  const sections = new Map<string, Map<string, string>>();
  let fields = new Map<string, string>();
  for (const line of texts.flatMap((text) => text.split('\r\n'))) {
    if (line.startsWith('#')) {
      fields = sections.get(line) ?? new Map();
      sections.set(line, fields);
    } else if (line !== '') {
      const name = line.slice(0, line.indexOf(':'));
      const value = line.slice(name.length + 1);
      const previousValue = fields.get(name);
      fields.set(name, previousValue === undefined ? value : mergeField(name, previousValue, value));
    }
  }
  return [...sections]
    .map(([title, sectionFields]) => {
      const lines = [...sectionFields].map(([name, value]) => {
        const sizeBytes = name.endsWith('_human') ? sectionFields.get(name.slice(0, -'_human'.length)) : undefined;
        return `${name}:${sizeBytes === undefined ? (STANDALONE_FIELDS.get(name) ?? value) : formatBytes(Number(sizeBytes))}\r\n`;
      });
      return `${title}\r\n${lines.join('')}`;
    })
    .join('\r\n');
}
