image: ${image}
webhook: ${webhook}
language: en
