/** The resident size of each type in families/. Every case gets a new server, with no freed memory to reuse. */
import { measureResident } from '../load.ts';
import { loadFamilies } from '../load-families.ts';
import type { Row } from '../row.ts';
import { withServer } from '../server.ts';

const cases = (await loadFamilies()).flatMap(({ memory }) => memory);

export const row: Row = {
  title: 'resident bytes for each member, its own bytes and its share of the key included',
  unit: 'bytes',
  createTrials: ({ scaleCount, isSelected }) =>
    cases
      .filter(({ name }) => isSelected(name))
      .map(({ name, command, count, membersPerCommand }) => async (server) => {
        const { value, details } = await withServer(server, 'standalone', (instance) =>
          measureResident(instance, command, scaleCount(count)),
        );
        return [{ name, value: value / membersPerCommand, target: { ratio: 1 }, details }];
      }),
};
