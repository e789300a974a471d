/**
 * INFO as Prometheus metrics. Every numeric field that a feature reports becomes a metric, so the two cannot disagree.
 */
import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import { type Info, type InfoMetric, type InfoSection, SECTIONS } from '../execution/info.ts';
import { parseInfoValue } from '../protocol/info-text.ts';

interface Sample {
  name: string;
  help: string;
  value: number;
  labels?: Record<string, string>;
}

const STATE_VALUES: Record<string, number> = { ok: 1, up: 1, err: 0, down: 0, fail: 0 };
const IDENTITY_FIELDS = ['slotkeep_version', 'redis_version', 'node_version', 'server_mode', 'run_id'];

function toMetricName(field: string, isCounter: boolean): string {
  const name = field.replace(/usec$/, 'seconds').replace(/\W/g, '_');
  return isCounter ? `${name.replace(/^total_/, '')}_total` : name;
}

function toBaseUnit(field: string, value: string | number): number {
  return Number(value) / (field.endsWith('usec') ? 1e6 : 1);
}

function parsePercentiles(name: string, help: string, value: string, labels = {}): Sample[] {
  return Object.entries(parseInfoValue(value)).map(([percent, micros]) => ({
    name,
    help,
    value: Number(micros) / 1e6,
    labels: { ...labels, percentile: percent.slice(1) },
  }));
}

/** Returns a sample for each number in a `name=value,...` field. */
function parseSubfields(prefix: string, value: string, labels: Record<string, string>, areCounters: boolean): Sample[] {
  return Object.entries(parseInfoValue(value))
    .filter(([subfield]) => subfield !== 'usec_per_call' && subfield !== 'port')
    .map(([subfield, subfieldValue]) => ({
      name: `${prefix}_${toMetricName(subfield, areCounters)}`,
      help: `From ${subfield} in INFO, for each ${Object.keys(labels)[0]}.`,
      value: toBaseUnit(subfield, subfieldValue),
      labels,
    }));
}

function parseField(section: InfoSection, { field, value: rawValue, isCounter }: InfoMetric): Sample[] {
  const value = String(rawValue);
  const suffix = field.replace(/^(cmdstat_|errorstat_|latency_percentiles_usec_|db)/, '');
  if (section === 'commandstats') return parseSubfields('command', value, { command: suffix }, isCounter);
  if (section === 'errorstats') return parseSubfields('error', value, { code: suffix }, isCounter);
  if (section === 'keyspace') return parseSubfields('db', value, { db: suffix }, isCounter);
  if (section === 'latencystats') {
    return parsePercentiles('command_latency_seconds', 'Time that calls of a command took.', value, {
      command: suffix,
    });
  }
  if (field === 'commit_wait_percentiles_usec') {
    return parsePercentiles('commit_latency_seconds', 'Time that replies waited for a commit.', value);
  }
  if (/^slave\d+$/.test(field)) {
    const { ip, port } = parseInfoValue(value);
    return parseSubfields('replica', value, { replica: `${ip}:${port}` }, isCounter);
  }
  // An id can consist of digits only, and is still not a number.
  if (/(_id|replid2?|_version|_human|_zone|_host)$/.test(field) || value === '') return [];
  const name = toMetricName(field, isCounter);
  return [{ name, help: `From ${field} in INFO ${section}.`, value: toBaseUnit(field, STATE_VALUES[value] ?? value) }];
}

function collectSamples(info: Info): Sample[] {
  const server = info.getFields('server');
  const labels = {
    ...Object.fromEntries(IDENTITY_FIELDS.map((field) => [field, String(server[field])])),
    role: String(info.getFields('replication').role),
  };
  const samples = SECTIONS.flatMap((section) =>
    info.getMetrics(section).flatMap((metric) => parseField(section, metric)),
  );
  return [
    { name: 'node_info', help: 'What the node is.', value: 1, labels },
    ...samples.filter(({ value }) => Number.isFinite(value)),
  ];
}

/** The set of INFO fields varies, so each scrape builds a new registry. */
export function createRegistry(info: Info): Pick<Registry, 'contentType' | 'metrics'> {
  const runtime = new Registry();
  collectDefaultMetrics({ register: runtime });
  return {
    contentType: runtime.contentType,
    metrics() {
      const registry = Registry.merge([runtime]);
      for (const { name: shortName, help, value, labels = {} } of collectSamples(info)) {
        const name = `slotkeep_${shortName}`;
        const options = { name, help, labelNames: Object.keys(labels), registers: [registry] };
        const metric =
          registry.getSingleMetric(name) ?? (name.endsWith('_total') ? new Counter(options) : new Gauge(options));
        (metric as Gauge).inc(labels, value);
      }
      return registry.metrics();
    },
  };
}
