/** The interface of a benchmark row. Each file in rows/ exports one, as `row`. */
import type { ServerName } from './server-names.ts';

/** Either a minimum ratio to the best reference server, or an upper limit on the value. */
export type Target = { ratio: number } | { atMost: number };

/** One value from one round on one server. Lower is better. */
export interface Measurement {
  name: string;
  value: number;
  target: Target;
  /** Additional values to display, by column heading. */
  details?: Record<string, number>;
}

/** One round on one server. It starts the server itself, and returns the same measurement names each time, or none. */
export type Trial<Name extends string = ServerName> = (server: Name) => Promise<Measurement[]>;

export interface TrialOptions {
  /** Multiplies a number of keys or requests by --scale. */
  scaleCount(count: number): number;
  /** Returns true if --only selects the case `name`. */
  isSelected(name: string): boolean;
}

export interface Row<Name extends string = ServerName> {
  title: string;
  unit: string;
  /** A target for the geometric mean of all the row's ratios. */
  meanRatio?: number;
  /** The programs to compare, if the row measures something other than servers. Slotkeep's is named `slotkeep`. */
  competitors?: Name[];
  createTrials(options: TrialOptions): Trial<Name>[];
}
