/** `slotkeep bench`. */
import type { CommandModule } from 'yargs';
import { LONG_ROW_NAMES, ROW_NAMES } from '../../bench/catalog.ts';
import type { BenchOptions } from '../../bench/run.ts';
import { SERVER_NAMES, type ServerName } from '../../bench/server-names.ts';

export const bench: CommandModule<object, BenchOptions & { chart?: string[] }> = {
  command: 'bench [rows..]',
  describe: 'Measure Slotkeep beside Valkey and Redis',
  builder: (yargs) =>
    yargs
      .positional('rows', {
        array: true,
        choices: ROW_NAMES,
        default: ROW_NAMES.filter((name) => !LONG_ROW_NAMES.includes(name)),
        defaultDescription: `all but ${LONG_ROW_NAMES.join(' and ')}`,
      })
      .option('servers', {
        describe: 'The servers to measure, comma-separated',
        choices: SERVER_NAMES,
        default: SERVER_NAMES.join(),
        coerce: (names: string | string[]) => [...new Set(String(names).split(','))] as ServerName[],
      })
      .option('rounds', { type: 'number', default: 3, describe: 'Runs per server; the median is reported' })
      .option('scale', { type: 'number', default: 1, describe: 'Multiplies the numbers of keys and requests' })
      .option('only', { type: 'string', describe: 'Only the cases of a table whose name contains this' })
      .option('json', { type: 'boolean', default: false, describe: 'Print JSON, with every round' })
      .option('chart', {
        type: 'string',
        array: true,
        requiresArg: true,
        describe: 'Print an SVG chart of the ratios in these --json output files, without measuring',
      })
      .check(({ rounds }) => (Number.isInteger(rounds) && rounds > 0) || '--rounds takes an integer, 1 or more')
      .check(({ scale }) => (scale > 0 && scale <= 100) || '--scale takes a number above 0, up to 100')
      .example('$0 bench strings memory', 'Two rows, in full')
      .example('$0 bench commands --only INCR --scale 0.1 --rounds 1', 'A quick look at one command'),
  async handler(options) {
    // The benchmarked nodes would inherit the variable as their password.
    delete process.env.SLOTKEEP_PASSWORD;
    if (options.chart === undefined) return (await import('../../bench/run.ts')).runBench(options);
    const { drawChart, readRows } = await import('../../bench/chart.ts');
    console.log(drawChart(options.chart.flatMap(readRows)));
  },
};
