{{ config(materialized='table', grants={'select': ['public']}) }}

select distinct country from {{ ref('customers') }}
