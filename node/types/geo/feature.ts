/** Geospatial indexes: sorted sets whose scores are geohashes. */
import type { FeatureContext } from '../../execution/feature-context.ts';
import { locationCommands } from './commands/locations.ts';
import { searchCommands } from './commands/search.ts';

export function registerGeo({ commands }: FeatureContext): void {
  commands.add('geo', [...locationCommands, ...searchCommands]);
}
