// Prints the JSON Schema of kdevproxy.yaml. `npm run schema` stores it, and a test keeps the copy true.
import { CONFIG_VERSION } from '../src/cli/config-file.js';
import { MAX_NUMBER } from '../src/options/check.js';
import { OPTIONS, type OptionType } from '../src/options/table.js';

// The loader reads every scalar as text, so `namespace: 2024` is fine. A key with no value is unset.
const text = { type: ['string', 'number', 'boolean', 'null'] };
const mapping = (values: object) => ({ type: 'object', additionalProperties: values });
const oneOrMany = (item: object) => ({ anyOf: [item, { type: 'array', items: item }] });

const TYPES: Record<OptionType, object> = {
  text,
  path: text,
  switch: { type: ['boolean', 'null'] },
  number: { type: ['number', 'null'], minimum: 0, maximum: MAX_NUMBER },
  port: { type: ['integer', 'null'], minimum: 0, maximum: 65_535 },
  texts: oneOrMany(text),
  paths: oneOrMany(text),
  pins: mapping({
    type: 'object',
    properties: { server: text, uid: text },
    required: ['uid'],
    additionalProperties: false,
  }),
};

const OTHER_FORMS: Record<string, object> = {
  env: { anyOf: [oneOrMany(text), mapping(text)] },
  fault: oneOrMany({ anyOf: [text, mapping(text)] }),
};

const properties: Record<string, object> = {
  version: { description: 'The format of this file', const: CONFIG_VERSION },
};
for (const [name, { type, about, choices }] of OPTIONS) {
  properties[name] = {
    description: about,
    ...(choices ? { enum: choices } : (OTHER_FORMS[name] ?? TYPES[type])),
  };
}
properties.contexts = { ...properties.context, description: 'The same as context' };
for (const name of ['watch', 'releaseLeases', 'secure']) {
  properties[`no${name.charAt(0).toUpperCase()}${name.slice(1)}`] = {
    description: `The opposite of ${name}`,
    ...TYPES.switch,
  };
}

const schema = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'kdevproxy.yaml',
  type: ['object', 'null'],
  properties,
  additionalProperties: false,
};
console.log(JSON.stringify(schema, null, 2));
