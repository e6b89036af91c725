Code.require_file("model_helper.exs", __DIR__)

defmodule Tenrec.Models.ScholarTest do
  use Tenrec.Test.ModelCase, needs: [:scholar]

  alias Scholar.Cluster.KMeans
  alias Scholar.Decomposition.PCA
  alias Scholar.Linear.{LinearRegression, LogisticRegression, RidgeRegression}
  alias Scholar.Neighbors.KDTree

  setup do
    data = fixture("scholar")
    [data: data, x: Nx.tensor(data["x"]), y: Nx.tensor(data["y"])]
  end

  for mode <- [:eager, :compiled] do
    describe "#{mode}" do
      @describetag mode: mode

      test "k-means finds the clusters", %{data: data, x: x} do
        model = KMeans.fit(x, num_clusters: 3, num_runs: 3, key: Nx.Random.key(0))

        # Cluster numbers are arbitrary. The first three points are one of each cluster.
        labels = Nx.to_list(model.labels)
        order = Enum.take(labels, 3)

        assert labels == Enum.map(data["labels"], &Enum.at(order, &1))
        assert_near(Nx.take(model.clusters, Nx.tensor(order)), data["k_means"]["centres"], 1.0e-4)
        assert_near(model.inertia, data["k_means"]["inertia"], 1.0e-3)
      end

      test "PCA finds the components", %{data: %{"pca" => expected}, x: x} do
        model = PCA.fit(x, num_components: 2)

        assert_near(model.singular_values, expected["singular_values"], 1.0e-3)

        # A component's sign is arbitrary.
        for {component, index} <- Enum.with_index(expected["components"]) do
          actual = model.components[index]
          sign = if Nx.to_number(actual[0]) * hd(component) > 0, do: 1, else: -1
          assert_near(actual, Enum.map(component, &(&1 * sign)), 1.0e-3)
        end
      end

      test "linear regression", %{data: %{"linear" => expected}, x: x, y: y} do
        assert_coefficients(LinearRegression.fit(x, y), expected)
      end

      test "ridge regression", %{data: %{"ridge" => expected}, x: x, y: y} do
        for solver <- [:svd, :cholesky] do
          model = RidgeRegression.fit(x, y, alpha: expected["alpha"], solver: solver)
          assert_coefficients(model, expected)
        end
      end

      test "logistic regression", %{data: %{"logistic" => expected} = data, x: x} do
        labels = Nx.tensor(data["labels"])
        model = LogisticRegression.fit(x, labels, num_classes: 3, alpha: expected["alpha"])
        probabilities = LogisticRegression.predict_probability(model, x)

        assert_near(probabilities, expected["probabilities"], 2.0e-3)
      end

      test "a KD-tree finds the nearest points", %{data: %{"kd_tree" => expected}, x: x} do
        tree = KDTree.fit(x, num_neighbors: 3)
        {indices, distances} = KDTree.predict(tree, Nx.tensor(expected["queries"]))

        assert Nx.to_list(indices) == expected["indices"]
        assert_near(distances, expected["distances"], 1.0e-4)
      end
    end
  end

  defp assert_coefficients(model, expected) do
    assert_near(model.coefficients, expected["coefficients"], 1.0e-3)
    assert_near(model.intercept, expected["intercept"], 1.0e-3)
  end
end
