/** Builds the INFO reply from the fields that features report. */

export type InfoFields = Record<string, string | number>;

/** In the order that INFO prints them, each with its heading. */
const HEADINGS = {
  server: 'Server',
  clients: 'Clients',
  memory: 'Memory',
  persistence: 'Persistence',
  stats: 'Stats',
  replication: 'Replication',
  cpu: 'CPU',
  modules: 'Modules',
  commandstats: 'Commandstats',
  errorstats: 'Errorstats',
  latencystats: 'Latencystats',
  cluster: 'Cluster',
  cluster_info: 'Cluster Info',
  keyspace: 'Keyspace',
} as const;

export type InfoSection = keyof typeof HEADINGS;

export const SECTIONS = Object.keys(HEADINGS) as InfoSection[];
/** Exporters read both INFO ALL and CLUSTER INFO, and must not find a field in both. */
const ALL_SECTIONS: InfoSection[] = SECTIONS.filter((section) => section !== 'cluster_info');
const DEFAULT_SECTIONS: InfoSection[] = ALL_SECTIONS.filter(
  (section) => section !== 'commandstats' && section !== 'latencystats',
);

export interface ReporterOptions<Fields extends InfoFields> {
  /** The fields that only increase until CONFIG RESETSTAT. They are exported as counters, and the others as gauges. */
  readonly counters?: 'all' | readonly (keyof Fields & string)[];
}

interface Reporter extends ReporterOptions<InfoFields> {
  readonly report: () => InfoFields;
}

export interface InfoMetric {
  readonly field: string;
  readonly value: string | number;
  readonly isCounter: boolean;
}

export class Info {
  private readonly reporters = new Map<InfoSection, Reporter[]>();

  /** Adds a reporter to `section`. If two report the same field, the later one wins. */
  add<Fields extends InfoFields>(
    section: InfoSection,
    report: () => Fields,
    options: ReporterOptions<NoInfer<Fields>> = {},
  ): void {
    this.reporters.getOrInsert(section, []).push({ report, ...options });
  }

  getFields(section: InfoSection): InfoFields {
    return Object.assign({}, ...(this.reporters.get(section) ?? []).map(({ report }) => report()));
  }

  /** Returns the fields of `section`, each with its metric type. */
  getMetrics(section: InfoSection): InfoMetric[] {
    const metrics = new Map<string, InfoMetric>();
    for (const { report, counters = [] } of this.reporters.get(section) ?? []) {
      for (const [field, value] of Object.entries(report())) {
        metrics.set(field, { field, value, isCounter: counters === 'all' || counters.includes(field) });
      }
    }
    return [...metrics.values()];
  }

  /** `names` are lower-case sections, `default`, `all` or `everything`. `overrides` replace fields. */
  render(names: readonly string[], overrides: InfoFields = {}): string {
    const includesAll = names.includes('all');
    const includesDefault = names.length === 0 || names.includes('default');
    return SECTIONS.filter(
      (section) =>
        names.includes('everything') ||
        names.includes(section) ||
        (includesAll && ALL_SECTIONS.includes(section)) ||
        (includesDefault && DEFAULT_SECTIONS.includes(section)),
    )
      .map((section) => {
        const lines = Object.entries(this.getFields(section)).map(
          ([name, value]) => `${name}:${overrides[name] ?? value}\r\n`,
        );
        return `# ${HEADINGS[section]}\r\n${lines.join('')}`;
      })
      .join('\r\n');
  }
}
