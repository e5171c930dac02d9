import { toggle } from '../src/base/options/spec.js';
// Prints the JSON Schema of kdevproxy.yaml. `npm run schema` stores it, and a test keeps the copy true.
import { CONFIG_VERSION } from '../src/cli/config-file.js';
import { OPTIONS } from '../src/session/options.js';

const specs = [...OPTIONS].flatMap(([name, spec]) => {
  const negation = `no${name.charAt(0).toUpperCase()}${name.slice(1)}`;
  return Object.entries({
    [name]: spec,
    ...(spec.onByDefault && { [negation]: toggle(`The opposite of ${name}`) }),
    ...(name === 'context' && { contexts: { ...spec, about: 'The same as context' } }),
  });
});

const schema = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'kdevproxy.yaml',
  type: ['object', 'null'],
  properties: {
    version: { description: 'The format of this file', const: CONFIG_VERSION },
    ...Object.fromEntries(
      specs.map(([key, { about, form }]) => [key, { description: about, ...form.jsonSchema }]),
    ),
  },
  additionalProperties: false,
};
console.log(JSON.stringify(schema, null, 2));
